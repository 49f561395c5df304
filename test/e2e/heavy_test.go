package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// submitWaiting queues a sweep that cannot start.
func submitWaiting(h *lab.Host, jobs int, flags ...string) {
	h.T.Helper()
	h.Submit(append(flags, "--array", fmt.Sprintf("1-%d", jobs), "--when", "util > 100", "--", "true")...)
}

func TestALongSweepIsOneRowAndOutlivesTheWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	submitWaiting(h, 10_700, "--name", "long") // more than a page of the list
	h.Watcher().Kill()
	h.Watch()
	h.Run("cancel", "2-600")
	h.Run("pause", "4000-4500")
	wantWords(t, h.Run("queue"), "1-10700", "long", "9600 queued, 501 paused, 599 cancelled", "--when", "job 4000: paused by")
	wantWords(t, h.Run("why", "3999"), "number 3400 in line")
	if list := h.Run("queue", "--json"); strings.Count(list, `"id"`) != 10_101 || strings.Contains(list, "alike") {
		t.Errorf("the JSON is folded: %.500s", list)
	}
}

func TestRetryRevivesAllThatWaited(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	submitWaiting(h, 1000)
	submitWaiting(h, 3000, "--after", "1-1000")
	h.Run("cancel", "1-1000")
	wantText(t, "the queue", h.Run("queue", "--json"), "[]")
	h.Run("retry", "1-1000")
	wantWords(t, h.Run("queue"), "1000 queued", "3000 queued", "waits for job 1 and 999 more")
}

func TestJobsWithoutAGPUAreLimitedAndCanBeDrained(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("queue: {max_cpu_jobs: 2}")
	h.Watch()
	h.Submit("--gpus", "0", "--array", "1-3", "--", "sh", "-c", lab.Until("go"))
	h.AwaitJob("1", "running")
	h.AwaitJob("2", "running")
	h.AwaitReason("3", "max_cpu_jobs")
	h.Run("drain", "--cpu-jobs")
	h.Write("go", "")
	h.Run("wait", "--job", "1-2")
	h.AwaitReason("3", "drained")
	h.Run("undrain")
	h.AwaitJob("3", "succeeded")
}

func TestQuickFailuresArePausedBetween(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Submit("--retries", "1000", "--", "false")
	awaitPrinted(h, "retry 1 of 1000, in 1s")
	awaitPrinted(h, "retry 2 of 1000, in 2s")
}

func TestALongSweepThatFailsAtOnceStaysPaused(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Submit("--array", "1-3003", "--", "false")
	awaitPrinted(h, "is paused with 3000 left")
	h.Run("stop")
	h.Watch()
	testkit.Eventually(t, "none is left to start", func() bool { return h.Run("queue", "--json", "--state", "queued,running") == "[]" })
	wantWords(t, h.Run("queue"), "paused", "3 jobs in a row failed at once")
}

func TestABurstOfHooksAllRun(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure(`rules: [{on: job.cancelled, do: [{exec: 'echo $GPUWATCH_JOB >> ran'}]}]`)
	h.Watch()
	submitWaiting(h, 200)
	h.Run("cancel", "1-200")
	testkit.Eventually(t, "every hook has run", func() bool { return len(strings.Fields(h.Read("ran"))) == 200 })
}

func TestAFollowerThatFallsBehindCatchesUp(t *testing.T) {
	t.Parallel()
	const jobs = 5500
	h := lab.New(t, 1)
	h.Watch()
	follower := h.Start(h.Command("events", "-f", "--json"))
	submitWaiting(h, jobs)
	testkit.Eventually(t, "it follows", func() bool { return strings.Contains(follower.Output().Stdout, "job.queued") })
	follower.Signal(syscall.SIGSTOP)
	h.Run("cancel", fmt.Sprintf("1-%d", jobs))
	all := h.Run("events", "--json") + "\n"
	follower.Signal(syscall.SIGCONT)
	testkit.Eventually(t, "it has printed the history", func() bool { return strings.HasPrefix(follower.Output().Stdout, all) })
	wantText(t, "its notes", follower.Output().Stderr, "")
}

func TestUnreadOutputStopsNeitherTheHistoryNorTheEnd(t *testing.T) {
	t.Parallel()
	const jobs = 2500 // their lines overfill a pipe
	h := lab.New(t, 1)
	unread, output, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer output.Close()
	cmd := h.Command("watch")
	cmd.Stdout, cmd.Stderr = output, output
	watcher := h.Start(cmd)
	testkit.Eventually(t, "the watcher answers", func() bool { return h.Try("alert", "--list").Code == 0 })
	submitWaiting(h, jobs)
	h.Run("cancel", fmt.Sprintf("1-%d", jobs))
	testkit.Eventually(t, "the history has every event", func() bool { return len(h.Events("job.cancelled")) == jobs })
	watcher.Signal(syscall.SIGTERM)
	if r := watcher.Wait(); r.Code != 0 {
		t.Errorf("the watcher ended with %d", r.Code)
	}
}

func TestCommandsGoOnWithoutASuspendedWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	watcher := h.Watch()
	h.Run("wait", "--job", h.Submit("--name", "before", "--", "true"))
	h.Run("events")
	watcher.Signal(syscall.SIGSTOP)
	notice := fmt.Sprintf("kill -CONT %d", watcher.PID)
	start := func(args ...string) *lab.Process { return h.Start(h.Command(args...)) }
	submit, follower := start("submit", "--name", "meanwhile", "--", "true"), start("events", "-f")
	for words, p := range map[string]*lab.Process{
		`"gpus"`: start("status", "--json"), "0": start("free"), "GPU": start("report"), "(before) succeeded": start("events"),
	} {
		if r := p.Wait(); r.Code != 0 || strings.Count(r.Stderr, notice) != 1 || !strings.Contains(r.Stdout, words) {
			t.Errorf("want %q and one notice, got %+v", words, r)
		}
	}
	testkit.Eventually(t, "submit and events -f say why they wait", func() bool {
		return strings.Contains(submit.Output().Stderr, notice) && strings.Contains(follower.Output().Stdout, "(before) succeeded")
	})
	watcher.Signal(syscall.SIGCONT)
	wantText(t, "the id", submit.Wait().Stdout, "2\n")
	testkit.Eventually(t, "the follower goes on", func() bool { return strings.Contains(follower.Output().Stdout, "(meanwhile) succeeded") })
	if printed := follower.Output().Stdout; strings.Count(printed, "(before) succeeded") != 1 {
		t.Errorf("it repeated an event:\n%s", printed)
	}
}

func TestAStrictWatcherWaitsForRedis(t *testing.T) {
	t.Parallel()
	h, redis := lab.New(t, 1), redisserver.Start(t)
	h.Configure("store: {redis: %q, strict: true}", redis.URL())
	h.Watch()
	redis.Kill()
	job := h.Submit("--time", "1h", "--", "true")
	h.AwaitReason(job, "store.redis")
	h.AwaitJob(h.Submit("--gpus", "0", "--", "true"), "succeeded")
	h.Status() // there is no forecast at all without a fresh sample
	if out := h.Run("why", job); strings.Contains(out, "likely to start") {
		t.Errorf("a job whose grant was refused has an expected start:\n%s", out)
	}
	redis.Restart()
	h.AwaitJob(job, "succeeded")
}

func TestAFullQueueStillTakesAUsersFirstThousand(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to act as two users")
	}
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	heavy := h.As(60001, 60001)
	submitWaiting(heavy, 100_000)
	heavy.Refused(1, "limit of 100,000", "submit", "--", "true")
	submitWaiting(h, 1000)
	h.Refused(1, "limit of 100,000", "submit", "--", "true")
	wantWords(t, h.Run("queue"), "100000 queued", "1000 queued")
}
