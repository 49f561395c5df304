package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestASweepFillsTheGPUsAndALargeJobIsNotStarved(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 4)
	h.Watch()
	// Each waits for its whole wave, so the sweep ends only if four run at once.
	const wave = `w=wave$(((GPUWATCH_ARRAY_INDEX - 1) / 4)); mkdir gpu$CUDA_VISIBLE_DEVICES || exit; echo >>$w
		until [ -e go ] && [ $(wc -l <$w) = 4 ]; do sleep 0.05; done; rmdir gpu$CUDA_VISIBLE_DEVICES`
	submitScript(h, wave, "--array", "1-12")
	h.Submit("--gpus", "4", "--", "true")
	h.Submit("--array", "1-2", "--", "true")
	h.Write("go", "")
	h.Run("wait", "--job", "1-15")

	jobs := h.Jobs()
	large := jobs[12]
	for _, j := range jobs {
		if j.ID < large.ID && j.Ended.After(large.Started) || j.ID > large.ID && j.Started.Before(large.Ended) {
			t.Errorf("%+v is out of turn with %+v", j, large)
		}
	}
}

func TestAShortJobBackfillsGPUsThatAreHeld(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	startHeldJob(h, "running", 0, "--time", "1h")
	large := h.Submit("--gpus", "2", "--", "true")
	long := h.Submit("--time", "2h", "--", "true")
	wantEnding(h, h.Submit("--time", "10m", "--", "true"), "succeeded", 1)
	wantWaiting(h, long, "kept for job "+large)
}

func TestEveryProcessOfAJobEndsBeforeItsGPUIsUsedAgain(t *testing.T) {
	t.Parallel()
	// The child leaves its parent, its session and the lock, and ignores TERM.
	const family = `(setsid sh -c 'trap "" TERM; echo $$ >child; exec sleep 3600' 3<&- &)
		trap 'echo got TERM; exit 0' TERM; echo >ready; until [ -e end ]; do sleep 0.05; done`
	for state, end := range map[string]func(*lab.Host){
		"succeeded": func(h *lab.Host) { h.Write("end", "") },
		"cancelled": func(h *lab.Host) { h.Run("cancel", "1") },
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Configure("queue: {grace: 300ms}")
			h.Watch()
			id := submitScript(h, family)
			child := processesIn(h, "child")[0]
			next := h.Submit("--", "test", "!", "-e", fmt.Sprintf("/proc/%d", child.PID))
			h.AwaitFile("ready")
			end(h)
			wantEnding(h, next, "succeeded", 1)
			wantEnding(h, id, state, 1)
		})
	}
}

func TestTimeLimitSendsTERMAndThenKILLWithoutAWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("queue: {grace: 500ms}")
	h.Watch()
	id := submitScript(h, `trap 'echo TERM' TERM; echo $$ $PPID >pids; while :; do sleep 0.05; done 2>&-`, "--time", "2s", "--retries", "1")
	pids := processesIn(h, "pids")
	h.Watcher().Kill()
	awaitExits(t, pids...)

	h.Watch()
	if j := wantEnding(h, id, "timed_out", 1); *j.ExitCode != 137 || j.Ended.Sub(j.Started) < 2500*time.Millisecond {
		t.Errorf("it should be killed after its time and the grace: %+v, exit code %d", j, *j.ExitCode)
	}
	wantText(t, "its log", h.Run("logs", id), "TERM")
}

func TestAnOutputThatNobodyReadsDoesNotHoldAGPU(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	runScript(h, "mkfifo pipe")
	wantWords(t, wantEnding(h, h.Submit("--output", "pipe", "--", "true"), "failed", 1).Reason, "opening its output")
}

func TestLogsFollowsAJobAcrossARestart(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Run("drain")
	id := submitScript(h, "echo out; "+lab.Until("end")+`; printf 'err\377' >&2; head -c 300000 /dev/zero`)
	follower := h.Start(h.Command("logs", "-f", id))
	testkit.Eventually(t, "it says why it is silent", func() bool { return strings.Contains(follower.Output().Stderr, "has not started") })
	h.Run("undrain")
	testkit.Eventually(t, "the first line shows", func() bool { return follower.Output().Stdout == "out\n" })
	h.Watcher().Kill()
	h.Write("end", "")
	h.Watch()
	if r := follower.Wait(); r.Code != 0 || r.Stdout != "out\nerr\xff"+strings.Repeat("\x00", 300000) {
		t.Errorf("exit %d after %d bytes that begin %.20q: %s", r.Code, len(r.Stdout), r.Stdout, r.Stderr)
	}
}

func TestNotifyTellsOfAJobAndSumsUpASweep(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 1), mailserver.Start(t, mailserver.Options{})
	h.Configure(`
email_domain: example.org
notifiers:
  mail: {type: email, host: %s, port: %d, tls: none, from: gpu@example.org, to: lab@example.org}
`, mail.Host, mail.Port)
	h.Watch()
	submitScript(h, h.Driver.Occupy(20480, 90)+"; seq 101 130; echo out of memory; "+holdingScript("job")+"; exit 3", "--notify", "mail")
	h.AwaitFile("job.pids")
	h.Status()
	h.Write("job.end", "")
	told := mail.Wait(1)[0]
	wantText(t, "the recipient", strings.Join(told.To, " "), proc.UserName(os.Geteuid())+"@example.org")
	wantWords(t, told.Text, "failed after", "exit code 3", "Peak GPU memory: 20", "130\nout of memory")
	if strings.Contains(h.Run("events", "--json"), "out of memory") {
		t.Error("the log's end is in the history, which all may read")
	}

	submitScript(h, "exit {code}", "--param", "code=0,4,5,0", "--notify", "mail")
	mails := mail.Wait(3)
	wantWords(t, mails[1].Text, "job 3 ", "exit code 4")
	wantWords(t, mails[2].Text, "jobs 2-5", "2 succeeded, 2 failed", "Job 3 (code=4): exit code 4", "Job 4 (code=5): exit code 5")

	h.Write("commands", "true\n# a comment\nexit 6\n")
	h.Run("submit", "--from", h.Path("commands"), "--notify", "mail")
	mails = mail.Wait(5)
	wantWords(t, mails[4].Text, "Job 7 (line 3): exit code 6")
}

func TestSharedJobsAreChargedWhatTheyPromiseOrUse(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure(launchAtOnce)
	h.Watch()
	share := func(memory string) []string { return []string{"--share", "--memory", memory} }
	modest := startHeldJob(h, "modest", 0, share("30GiB")...)
	greedy := startHeldJob(h, "greedy", 0, share("1GiB")...)
	h.Driver.AddProcess(0, driver.Process{PID: greedy.main.PID, Memory: 40 << 10})
	wantEnding(h, submitScript(h, "true", share("5GiB")...), "succeeded", 1)
	third := submitScript(h, "true", share("20GiB")...)
	wantWaiting(h, third, "of the 20")

	h.Driver.SetMode(0, sampler.Exclusive)
	modest.finish()
	wantEnding(h, modest.id, "succeeded", 1)
	wantWaiting(h, third, "exclusive")
	greedy.finish()
	wantEnding(h, third, "succeeded", 1)
}

func TestBesideOutsidersNeedsRoomAndLeave(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Outsider(0)
	h.Watch()
	if os.Geteuid() == 0 {
		h.Refused(1, "queue.beside_outsiders", "submit", "--beside-outsiders", "--memory", "1GiB", "--", "true")
		h.Run("stop")
		h.Configure("queue: {beside_outsiders: true}")
		h.Watch()
	}
	tooLarge := h.Submit("--beside-outsiders", "--memory", "30GiB", "--", "true")
	wantEnding(h, h.Submit("--beside-outsiders", "--memory", "10GiB", "--", "true"), "succeeded", 1)
	wantWaiting(h, tooLarge, "free of the 30")
}

func TestACommandMayTakeOneMiBAndASweepStoresItsEnvironmentOnce(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	bulk := strings.Repeat("x", 100_000)
	for i := range 10 {
		h.Env = append(h.Env, fmt.Sprintf("BULK%d=%s", i, bulk))
	}
	h.Refused(1, "over the limit of 1 MiB", "submit", "--", "true", bulk)
	id := submitScript(h, "echo ${#BULK9}")
	wantEnding(h, id, "succeeded", 1)
	wantText(t, "the length that it saw", h.Run("logs", id), "100000")

	h.Submit("--array", "1-100", "--when", "temp > 200", "--", "true")
	if size := len(h.Read("state/state.db")); size > 50<<20 {
		t.Errorf("the store takes %d MiB", size>>20)
	}
}

func TestOldJobsArePrunedWithTheirLogsUnlessWaitedFor(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	old, parent := h.Submit("--", "true"), h.Submit("--", "true")
	h.Submit("--after", parent, "--when", "temp > 200", "--", "true")
	h.Run("wait", "--job", old, parent)
	folders := func() string { return runScript(h, "echo $(ls state/jobs)") }
	wantText(t, "the folders", folders(), "1 2")

	h.Run("stop")
	h.Configure("queue: {keep: 1s}")
	h.Watch()
	testkit.Eventually(t, "the old job's folder is gone", func() bool { return folders() == parent })
	h.Run("stop")
	h.Watch()
	wantStates(h, "succeeded queued")
	h.Refused(1, "there is no job 1", "logs", old)
	wantText(t, "the next id", h.Submit("--", "true"), "4")
}

func TestAJobThatSubmitsStartsNoWatcherInsideItself(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	submitScript(h, holdingScript("job")+"; gpuwatch submit --gpus 0 -- true 2>said; echo $? >code")
	h.AwaitFile("job.pids")
	h.Run("stop")
	h.Write("job.end", "")
	// It would end with the job, and take every job that it had started along.
	wantText(t, "the exit code of submit", h.AwaitFile("code"), "3")
	wantWords(t, h.Read("said"), "no watcher is running")
}

func TestTheSystemWatcherServesAllWhateverItsUmask(t *testing.T) {
	t.Parallel()
	root := lab.New(t, 1)
	root.Env = append(root.Env, "GPUWATCH_SOCKET="+root.Path("run/socket"))
	daemon, _ := daemonAndNobody(root)
	watchThrough(root, "umask 077; exec "+lab.Binary()+" watch")
	wantEnding(daemon, daemon.Submit("--", "echo", "hello"), "succeeded", 1)
	wantText(t, "its log on disk", runScript(daemon, "cat state/jobs/1/output.log"), "hello")
	wantWords(t, daemon.Run("events"), "succeeded")
}
