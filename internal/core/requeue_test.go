package core_test

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/sim"
)

func TestAJobIsNotQueuedAgainWithoutEnd(t *testing.T) {
	t.Parallel()
	got, err := sim.New().Transcribe("host a gpus=1\nsubmit time=1s requeue\nwait 110s\nretry 1\nwait 1s\n")
	if err != nil {
		t.Fatal(err)
	}
	before, after, _ := strings.Cut(got, "\nretry 1\n")
	if count := strings.Count(before, "job.running"); count != 101 {
		t.Errorf("it started %d times, want 101", count)
	}
	if want := "job.timed_out: job 1 (train) timed out after 1s: it reached its --time, and it was queued again 100 times"; !strings.Contains(before, want) {
		t.Errorf("it should end with %q:\n%s", want, before[len(before)-500:])
	}
	if !strings.Contains(after, "(1 of at most 100 times)") {
		t.Errorf("a retry should count anew:\n%s", after)
	}
}
