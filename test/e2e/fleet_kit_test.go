package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A fleetLab makes machines on one Redis. The first makes the key.
type fleetLab struct {
	t            *testing.T
	url, keyFile string
	// config is added to each machine's.
	config string
	hosts  []*lab.Host
}

func newFleetLab(t *testing.T, url, config string) *fleetLab {
	return &fleetLab{t: t, url: url, keyFile: filepath.Join(t.TempDir(), "fleet.key"), config: config}
}

// machine returns gpu01, then gpu02 and so on, with no watcher yet.
func (f *fleetLab) machine(gpus int) *lab.Host {
	h := lab.New(f.t, gpus)
	f.hosts = append(f.hosts, h)
	f.configure(h, fmt.Sprintf("gpu%02d", len(f.hosts)), f.keyFile)
	return h
}

func (f *fleetLab) configure(h *lab.Host, name, keyFile string) {
	h.Configure("host: %s\nstore: {redis: %q, key_file: %q}\n%s", name, f.url, keyFile, f.config)
}

// join returns a machine that the first one sees.
func (f *fleetLab) join(gpus int) *lab.Host {
	f.t.Helper()
	h := f.machine(gpus)
	h.Watch()
	awaitFleetHost(f.hosts[0], fmt.Sprintf("gpu%02d", len(f.hosts)), false)
	return h
}

// fleetTold counts the events about a host that all of these have in their histories.
func fleetTold(typ event.Type, about string, hosts ...*lab.Host) (count int) {
	for _, h := range hosts {
		count += len(slices.DeleteFunc(h.Events(typ), func(e event.Event) bool { return e.Host != about }))
	}
	return count
}

// A fleetHost is an entry of `status --fleet --json`.
type fleetHost struct {
	sampler.Snapshot
	Stale   bool
	Problem string
}

func awaitFleetHost(from *lab.Host, name string, stale bool) (found fleetHost) {
	from.T.Helper()
	testkit.Eventually(from.T, fmt.Sprintf("%s is seen with stale=%t", name, stale), func() bool {
		return slices.ContainsFunc(lab.JSON[[]fleetHost](from, "status", "--fleet", "--json"), func(h fleetHost) bool {
			found = h
			return h.Host == name && h.Stale == stale
		})
	})
	return found
}

// fleetJob submits a shell script.
func fleetJob(h *lab.Host, host, script string, flags ...string) string {
	h.T.Helper()
	return h.Submit(slices.Concat([]string{"--host", host}, flags, []string{"--", "sh", "-c", script})...)
}

// fleetOccupy holds GPUs of a host with a job of its own, until the file is written there.
func fleetOccupy(h *lab.Host, gpus, file string) {
	h.T.Helper()
	h.Submit("--gpus", gpus, "--", "sh", "-c", "echo >"+file+".held; "+lab.Until(file))
	h.AwaitFile(file + ".held")
}

func fleetAwaitLines(h *lab.Host, file string, count int) (lines []string) {
	h.T.Helper()
	testkit.Eventually(h.T, fmt.Sprintf("%s has %d lines", file, count), func() bool {
		lines = strings.Fields(h.Read(file))
		return len(lines) >= count
	})
	return lines
}

// fleetAwaitOutput repeats a command until it prints all of these words.
func fleetAwaitOutput(h *lab.Host, command string, words ...string) {
	h.T.Helper()
	var r lab.Result
	done := false
	defer func() {
		if !done {
			h.T.Logf("it said %+v", r)
		}
	}()
	testkit.Eventually(h.T, fmt.Sprintf("`%s` says %q", command, words), func() bool {
		r = h.Try(strings.Fields(command)...)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Stdout+r.Stderr, word) })
	})
	done = true
}

func fleetNeedsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as several users")
	}
}
