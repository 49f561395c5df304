package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

func TestAHookGetsAProcessNameAsTextAndRulesReactToEvents(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 1), mailserver.Start(t, mailserver.Options{})
	h.Configure(`%s
rules:
  - name: hook
    each: process
    when: memory > 1GiB
    do: {exec: 'cat >stdin; printenv GPUWATCH_PIDS GPUWATCH_MESSAGE >seen; exit 3'}
  - {name: hooks, on: exec.failed, do: {notify: mail}}
  - {name: others, on: [exec.failed, rule.fired], when: user == "nobody-here", do: {notify: mail}}
`, mailNotifier(mail))
	const name = "$(>ran)`>ran`';>ran;\"\x1b[2J\r\nBcc:x"
	p := startSleeper(h, name).on(0)
	h.Watch()

	wantWords(t, mail.Wait(1)[0].Text, "the hook of rule hook failed", "exit status 3")
	var e event.Event
	if err := json.Unmarshal([]byte(h.Read("stdin")), &e); err != nil || len(e.Processes) != 1 || e.Processes[0].PID != p.PID {
		t.Errorf("the hook read %q: %v", h.Read("stdin"), err)
	}
	seen := h.AwaitFile("seen")
	wantWords(t, seen, p.pid()+"\n", "$(>ran)")
	if _, err := os.Stat(h.Path("ran")); err == nil {
		t.Error("the name was run")
	}
	if shown := seen + h.Log() + h.Run("status") + h.Run("why", "hook") + h.Run("events"); strings.ContainsAny(shown, "\x1b\r") {
		t.Errorf("the name could move a cursor: %q", shown)
	}
	if fired := h.Events(event.RuleFired); len(fired) != 2 {
		t.Errorf("hook and hooks should each fire once: %v", fired)
	}
}

func TestWindowsAreFilledFromTheHistoryAndWhyExplainsTheRest(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure(`
history: {every: 1m}
rules:
  - {name: quiet, when: "max_over(util, 10m) < 5"}
  - {name: long-quiet, when: "max_over(util, 2h) < 5"}
  - {name: cool, when: temp < 150 and index == 0, for: 1h}
`)
	past, err := history.Open(h.Path("state/history"), history.Options{Keep: 24 * time.Hour, MaxBytes: 1 << 30})
	if err != nil {
		t.Fatal(err)
	}
	s, now := h.Status(), time.Now()
	for ago := 15; ago >= 0; ago-- {
		s.Time, s.Spacing = now.Add(-time.Duration(ago)*time.Minute), time.Minute
		if s.GPUs[1].Util = sampler.Known(0); ago == 5 {
			s.GPUs[1].Util = sampler.Known(90)
		}
		if err := past.Sample(&s); err != nil {
			t.Fatal(err)
		}
	}
	if err := past.Close(); err != nil {
		t.Fatal(err)
	}
	h.Watch()
	wantWords(t, h.Run("why", "quiet"), "max_over(util, 10m)", "90", "firing")
	if fired := h.Events(event.RuleFired); len(fired) != 1 || fired[0].Rule != "quiet" || len(fired[0].GPUs) != 1 || fired[0].GPUs[0] != 0 {
		t.Errorf("only quiet should fire, and only for GPU 0: %v", fired)
	}
	wantWords(t, h.Run("why", "long-quiet"), "unknown")
	wantWords(t, h.Run("why", "cool"), "temp < 150", "index == 0", "pending", "1h")
	h.Driver.Fail(0, driver.Temp, driver.NotSupported)
	wantWords(t, h.Run("why", "cool"), "unknown")
	h.Refused(1, `did you mean "quiet"`, "why", "quite")
}

func TestTheConfigIsReadAgainAndABrokenOneChangesNothing(t *testing.T) {
	t.Parallel()
	const kept = "rules:\n  - {name: kept, when: temp > 80}\n"
	h := lab.New(t, 2)
	h.Configure(kept)
	h.Driver.Set(0, driver.Temp, 90)
	h.Watch()
	awaitPrinted(h, "rule.fired")
	wantWords(t, h.Run("check"), "The running watcher uses this config")
	h.Write("draft.yaml", "")
	wantWords(t, h.Run("check", "-c", "draft.yaml"), "uses another config: "+h.Path("gpuwatch.yaml"))

	h.Configure(kept + "  - {name: renamed, when: index == 1}\n")
	awaitPrinted(h, "again: 2 rules")
	if err := os.WriteFile(h.Path("gpuwatch.yaml"), []byte(kept+"  - {name: typo, when: utl > 1}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	awaitPrinted(h, `gpuwatch.yaml:3:24: unknown field "utl"`)
	wantWords(t, h.Run("why", "renamed"), "firing")

	h.Watcher().Signal(syscall.SIGHUP) // the file is as it was
	awaitPrintedTimes(h, 2, "the watcher keeps using the old config")
	h.Configure(kept + "host: elsewhere\n")
	h.Watcher().Signal(syscall.SIGHUP)
	awaitPrinted(h, "the change to host needs a restart")
	h.Refused(1, "there is no rule", "why", "renamed")
	if fired := h.Events(event.RuleFired); len(fired) != 2 {
		t.Errorf("kept and renamed should each fire once: %v", fired)
	}
}

func TestADryRunSaysWhatItWouldDoAndDoesNoneOfIt(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 2), mailserver.Start(t, mailserver.Options{})
	h.Configure(`%s
rules:
  - {name: free, when: idle, do: [{notify: mail}, {allocate: {user: bob}}, {exec: echo >hooked}]}
  - {name: hogs, each: process, when: memory > 1GiB, do: {reap: {kill: true}}}
`, mailNotifier(mail))
	hog := startSleeper(h, "hog").on(0)
	h.Watch("--dry-run")
	for _, deed := range []string{"notify mail", "reserve GPU 1 for bob", "run its hook", "reap"} {
		awaitPrinted(h, "would %s", deed)
	}
	h.Refused(1, "started with --dry-run", "acquire")
	h.Run("stop")
	h.Watcher().Wait()
	hog.wantUntouched()
	if _, err := os.Stat(h.Path("state")); err == nil || mail.Connections() > 0 || len(lockFiles(h)) > 0 || h.Read("hooked") != "" {
		t.Error("the dry run has left state, mail, a lock or a hook's file")
	}
}
