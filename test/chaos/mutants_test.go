package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build and test every mutant")

// A mutant is the product without one of a promise's guards.
type mutant struct {
	name    string
	promise int
	edits   []edit
	// check is the simulation's that must catch a mutant of the core.
	check string
	// unreached says why the faults cannot show it, if so.
	unreached string
}

// An edit replaces text that occurs once in a file.
type edit struct{ file, old, new string }

var mutants = []mutant{
	{name: "no-kernel-lock", promise: 1, edits: []edit{
		{"internal/host/guard/locks.go", "how|unix.LOCK_NB", "how&0|unix.LOCK_SH"},
		{"internal/host/guard/locks.go", "err == nil && tag.Type != unix.F_UNLCK", "false"},
	}},
	{name: "unknown-reads-as-zero", promise: 2, edits: []edit{
		{"rules/value.go", "r.Get(); ok {\n\t\treturn number(n)", "r.Get(); ok || true {\n\t\treturn number(n)"},
	}},
	{name: "start-marker-ignored", promise: 3, edits: []edit{
		{"internal/host/runner/folder.go", "return !jobDir{dir}.lacks(markerName(attempt)) || jobDir{dir}.lacks(intactName), nil", "return false, nil"},
		{"internal/host/runner/folder.go", "os.O_CREATE|os.O_EXCL)\n\tif err != nil", "os.O_CREATE)\n\tif err != nil"},
	}},
	{name: "result-not-recorded", promise: 4, edits: []edit{
		{"internal/host/runner/folder.go", "int(d.Fd()), resultName(attempt))", "int(d.Fd()), draft)"},
	}},
	{name: "outbox-not-stored", promise: 5, edits: []edit{
		{"internal/core/messages/messages.go", "table.Each(stored, s.dispatch)", "table.Each(stored, func(model.Delivery) {})"},
	}},
	{name: "privileges-kept", promise: 6, edits: []edit{
		{"internal/host/runner/supervise.go", "syscall.Setuid(a.UID)", "nil"},
	}},
	{name: "reap-always-kills", promise: 7, edits: []edit{
		{"internal/core/reap.go", "case !r.Kill:", "case false:"},
	}},
	{name: "start-time-ignored", promise: 7, unreached: "no PID is reused within a run", edits: []edit{
		{"internal/host/proc/id.go", "if err == nil && now != id {", "if err == nil && now.PID != id.PID {"},
	}},
}

// coreMutants each lack a guard of the core. The simulation must notice.
var coreMutants = []mutant{
	{name: "start-before-commit", check: "promise 4", edits: []edit{{"internal/core/step.go", "in.Err == nil && !s.stopping", "!s.stopping"}}},
	{name: "open-bid-denied", check: "promise 3", edits: []edit{{"internal/core/bids.go", "report.Stage = model.BidOpen", ""}}},
	{name: "stop-not-stored", check: "KILL after TERM", edits: []edit{{"internal/core/leases/stops.go", "stopTable.Put(t.out, s.ID, s)", ""}}},
	{name: "message-not-stored", check: "promise 5", edits: []edit{{"internal/core/messages/messages.go", "table.Each(stored, s.dispatch)", "table.Each(stored, func(model.Delivery) {})"}}},
	{name: "quota-ignored", check: "the quota", edits: []edit{{"internal/core/placement/plan.go", "case d.quota != nil:", "case false:"}}},
}

// sources returns the files that it changes, by their absolute path.
func (m mutant) sources(t *testing.T) map[string]string {
	changed := map[string]string{}
	for _, e := range m.edits {
		path, err := filepath.Abs(filepath.Join("../..", e.file))
		if err == nil && changed[path] == "" {
			var data []byte
			data, err = os.ReadFile(path)
			changed[path] = string(data)
		}
		if n := strings.Count(changed[path], e.old); n != 1 || err != nil {
			t.Fatalf("mutant %s: %s has %q %d times (%v); move the edit to where the guard is now", m.name, e.file, e.old, n, err)
		}
		changed[path] = strings.Replace(changed[path], e.old, e.new, 1)
	}
	return changed
}

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range slices.Concat(mutants, coreMutants) {
		m.sources(t)
	}
}

func TestMutantsDie(t *testing.T) {
	if !*runMutants {
		t.Skip("it takes minutes; `make mutants` runs it")
	}
	e2e := filepath.Join(t.TempDir(), "e2e")
	goTool(t, "test", "-c", "-o", e2e, "../e2e")
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			binary := m.build(t, "build", "../../cmd/gpuwatch")
			// Failing often means waiting out testkit.Timeout, so all subtests wait at once.
			named := exec.Command(e2e, "-test.parallel=16", fmt.Sprint("-test.run=^TestPromise", m.promise))
			named.Dir = "../e2e"
			mustFail(t, named, binary, fmt.Sprintf(`--- FAIL: TestPromise%d\w*/\S+`, m.promise))
			if m.unreached != "" {
				t.Log("not put under faults:", m.unreached)
				return
			}
			chaos := exec.Command("/proc/self/exe", "-test.run=UnderFaults", "-kills=32", "-keep=false", fmt.Sprint("-seed=", *seed))
			mustFail(t, chaos, binary, fmt.Sprintf(`promise %d is broken .*`, m.promise))
		})
	}
}

func TestCoreMutantsDie(t *testing.T) {
	if !*runMutants {
		t.Skip("it takes minutes; `make mutants` runs it")
	}
	for _, m := range coreMutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			simulation := exec.Command(m.build(t, "test", "-c", "../../internal/core/sim"), "-steps=3000000", "-rapid.shrinktime=1s")
			mustFail(t, simulation, "", `after \d+ tests: `+m.check+` is broken: .*`)
		})
	}
}

// build runs a go command whose last word is a package, and leaves the source tree as it is.
func (m mutant) build(t *testing.T, command ...string) (binary string) {
	dir, err := os.MkdirTemp("", "mutant-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o755) // other users run the binary
	}
	if err != nil {
		t.Fatal(err)
	}
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range m.sources(t) {
		overlay.Replace[path] = write(fmt.Sprint(len(overlay.Replace), ".go"), []byte(source))
	}
	table, _ := json.Marshal(overlay) // it holds only strings
	binary = filepath.Join(dir, "gpuwatch")
	goTool(t, slices.Insert(command, 1, "-ldflags=-w", "-overlay", write("overlay.json", table), "-o", binary)...)
	return binary
}

func goTool(t *testing.T, args ...string) {
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, out)
	}
}

// mustFail runs tests on a binary. They must fail, and say so in these words.
func mustFail(t *testing.T, tests *exec.Cmd, binary, words string) {
	tests.Env = append(os.Environ(), "GPUWATCH_TEST_BINARY="+binary)
	out, err := tests.CombinedOutput()
	if found := regexp.MustCompile(words).Find(out); err != nil && found != nil {
		t.Logf("caught: %s", found)
	} else {
		t.Errorf("it survives %q:\n%s", tests.Args[1:], out)
	}
}
