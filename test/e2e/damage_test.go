package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

const stateFile = "state/state.db"

func damageState(h *lab.Host, damage func([]byte) []byte) (damaged string) {
	h.T.Helper()
	damaged = string(damage([]byte(h.Read(stateFile))))
	if err := os.WriteFile(h.Path(stateFile), []byte(damaged), 0o600); err != nil {
		h.T.Fatal(err)
	}
	return damaged
}

func emptied([]byte) []byte { return nil }

func TestADamagedStateIsRefusedAndRepairFindsItsRunningJob(t *testing.T) {
	t.Parallel()
	page := os.Getpagesize()
	for name, tc := range map[string]struct {
		damage func([]byte) []byte
		says   string
	}{
		"emptied":         {emptied, "lost; submit again"},
		"truncated":       {func(b []byte) []byte { return b[:2*page+100] }, "found running on GPU 0"},
		"a zeroed header": {func(b []byte) []byte { clear(b[page : 2*page]); return b }, "its header cannot be read"},
		"zeroed pages":    {func(b []byte) []byte { clear(b[2*page:]); return b }, "found ended: failed"},
		"a flipped bit": {func(b []byte) []byte {
			return bytes.ReplaceAll(b, []byte(`"name":"long"`), []byte(`"name":"lonf"`))
		}, "could not be read: 1 of jobs"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Watch()
			done := submitScript(h, "echo before; exit 3")
			wantEnding(h, done, "failed", 1)
			job := startHeldJob(h, "job", 0, "--name", "long")
			h.Submit("--", "true")
			h.Refused(1, "gpuwatch stop", "repair")
			h.Run("stop")

			damaged := damageState(h, tc.damage)
			for _, words := range []string{h.Path(stateFile), "`gpuwatch repair`"} {
				h.Refused(3, words, "watch")
			}
			examine(h).want("state folder", "fail", "`gpuwatch repair`")
			if h.Read(stateFile) != damaged {
				t.Error("the watcher or doctor changed the damaged file")
			}
			report := h.Run("repair")
			kept, _ := filepath.Glob(h.Path(stateFile + ".old-*"))
			if len(kept) != 1 || h.Read("state/"+filepath.Base(kept[0])) != damaged {
				t.Fatalf("the old file is not kept: %q", kept)
			}
			wantWords(t, report, tc.says, kept[0])
			wantWords(t, h.Run("repair"), "Nothing was changed")
			examine(h).want("state folder", "ok", h.Path("state"))

			h.Watch()
			if j := h.Job(job.id); j.State != "running" || !slices.Equal(j.GPUs, []int{0}) {
				t.Fatalf("the job that runs is %+v", j)
			}
			next := h.Submit("--", "true")
			wantText(t, "the next id", next, "4")
			wantWaiting(h, next, "")
			wantText(t, "the ended job's log", h.Run("logs", done), "before")
			job.finish()
			wantEnding(h, job.id, "succeeded", 1)
			wantEnding(h, next, "succeeded", 1)
		})
	}
}

func TestRepairFindsAJobWhoseSupervisorIsDead(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	job := startHeldJob(h, "job", 0, "--gpu-ids", "1")
	h.Run("stop")
	killAndAwait(t, job.supervisor)
	damageState(h, emptied)
	wantWords(t, h.Run("repair"), "found running on GPU 1")
	h.Watch()
	h.Run("cancel", job.id)
	awaitExits(t, job.main)
}

func TestRepairTakesAJobsUserFromItsFolder(t *testing.T) {
	t.Parallel()
	root := lab.New(t, 2)
	daemon, nobody := daemonAndNobody(root)
	root.Watch()
	own, other := startHeldJob(daemon, "own", 0), startHeldJob(daemon, "other", 0)
	root.Run("stop")
	runScript(root, "chown 65534 state/jobs/"+other.id)
	damageState(root, emptied)
	nobody.Refused(3, "run repair as that user", "repair")
	root.Run("repair")

	root.Watch()
	if j := root.Job(other.id); j.User != "nobody" || j.State != "lost" || !other.main.Alive() {
		t.Errorf("the job whose folder is nobody's, and whose processes are not, is %+v", j)
	}
	nobody.Refused(1, "daemon", "cancel", own.id)
	daemon.Run("cancel", own.id)
	wantEnding(daemon, own.id, "cancelled", 1)
	// Its command and its folder are lost, and nothing runs in their place.
	daemon.Refused(1, "its command was lost", "retry", own.id)
	daemon.Refused(1, "its command was lost", "retry", own.id, "--time", "1h")
	wantEnding(daemon, own.id, "cancelled", 1)
}

func TestRepairKeepsALeaseExclusiveOrShared(t *testing.T) {
	t.Parallel()
	for want, flags := range map[bool][]string{false: nil, true: {"--share", "--memory", "1GiB"}} {
		h := lab.New(t, 1)
		h.Watch()
		startHeldJob(h, "job", 0, flags...)
		h.Run("stop")
		damageState(h, emptied)
		wantWords(t, h.Run("repair"), "found running on GPU 0")
		h.Watch()
		if leases := h.Run("leases"); strings.Contains(leases, "shared") != want {
			t.Errorf("with the flags %q, the leases are\n%s", flags, leases)
		}
	}
}

func TestAJobWhoseVariablesAreLostIsNotRetried(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	id := submitScript(h, "exit 3")
	wantEnding(h, id, "failed", 1)
	h.Run("stop")
	damageState(h, func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(`"umask"`), []byte(`"umasc"`)) })
	h.Run("repair")
	h.Watch()
	h.Refused(1, "its folder and variables were lost", "retry", id)
}

func TestRepairBringsABackupUpToDate(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Run("drain")
	first := submitScript(h, "echo once >>starts")
	h.Run("stop")
	runScript(h, "cp -p "+stateFile+" backup")
	h.Watch()
	h.Run("undrain")
	job := startHeldJob(h, "job", 0)
	h.Run("stop")

	runScript(h, "cp -p backup "+stateFile)
	wantWords(t, h.Run("repair"), "out of date", "found ended: succeeded", "found running")
	h.Watch()
	job.finish()
	wantEnding(h, job.id, "succeeded", 1)
	wantEnding(h, first, "succeeded", 1)
	wantText(t, "what started", h.Read("starts"), "once\n")
}

func TestAStateThatIsDeletedUnderTheWatcherIsWrittenAgain(t *testing.T) {
	t.Parallel()
	for _, deleted := range []string{stateFile, "state"} {
		t.Run(deleted, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Watch()
			h.Run("drain")
			before := h.Submit("--", "true")
			// The watcher may put something into the folder while it is being emptied.
			testkit.Eventually(t, "it is deleted", func() bool { return os.RemoveAll(h.Path(deleted)) == nil })
			after := h.Submit("--", "true")
			h.Run("undrain")
			wantEnding(h, before, "succeeded", 1)
			wantEnding(h, after, "succeeded", 1)
			h.Watcher().Kill()

			h.Watch()
			if jobs := h.Jobs(); len(jobs) != 2 {
				t.Errorf("after a restart the jobs are %+v", jobs)
			}
		})
	}
}

func TestNoJobIsAcceptedIntoAStateThatWasReplacedOrEmptied(t *testing.T) {
	t.Parallel()
	for script, words := range map[string]string{
		"cp state/state.db copy; mv copy state/state.db": "another file has taken its place",
		": >state/state.db": "gpuwatch repair",
	} {
		h := lab.New(t, 1)
		h.Watch()
		wantEnding(h, h.Submit("--", "true"), "succeeded", 1)
		runScript(h, script)
		h.Refused(3, words, "submit", "--", "true")
		if h.Run("status"); strings.Contains(h.Log(), "goroutine") {
			t.Errorf("after %s the watcher crashed", script)
		}
	}
}

func TestAResultWithAnImpossibleTimeBlocksNobody(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	job := startHeldJob(h, "job", 0)
	h.Run("stop")
	job.finish()
	awaitExits(t, job.supervisor)
	// The same moment, so that only the zone is wrong.
	ended := runScript(h, "date -u -d '+1 day' +%FT%T.%N+24:00")
	h.Write("state/jobs/"+job.id+"/1.result", `{"version":1,"exit_code":5,"ended":"`+ended+`"}`)

	h.Watch()
	wantEnding(h, job.id, "failed", 1)
	wantEnding(h, h.Submit("--", "true"), "succeeded", 1)
}

func TestAJobWhoseFolderWasEmptied(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (*lab.Host, heldJob) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Watch()
		job := startHeldJob(h, "job", 0)
		runScript(h, "rm state/jobs/"+job.id+"/*")
		return h, job
	}
	t.Run("can be cancelled", func(t *testing.T) {
		h, job := start(t)
		h.Run("cancel", job.id)
		awaitExits(t, job.main)
		wantEnding(h, job.id, "cancelled", 1)
	})
	t.Run("does not start twice", func(t *testing.T) {
		h, job := start(t)
		killAndAwait(t, job.supervisor)
		job.finish()
		wantEnding(h, job.id, "lost", 1)
	})
}

func TestTheStateFileShrinksAfterPruning(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("queue: {keep: 1s}")
	h.Watch()
	h.Run("drain")
	h.Write("lines", strings.Repeat("echo "+strings.Repeat("x", 10_000)+"\n", 300))
	h.Run("submit", "--from", "lines")
	if size := len(h.Read(stateFile)); size < 3_000_000 {
		t.Fatalf("the jobs take only %d bytes", size)
	}
	h.Run("cancel", "1-300")
	testkit.Eventually(t, "the jobs are pruned", func() bool { return len(h.Jobs()) == 0 })
	// It shrinks at most once a minute while the watcher runs, and the cancel may have been that once.
	h.Run("stop")
	h.Watch()
	if size := len(h.Read(stateFile)); size > 1<<20 {
		t.Errorf("the file still has %d bytes", size)
	}
}
