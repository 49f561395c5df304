package fold_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/fold"
)

func TestASweepIsNamedByWhatItsJobsShare(t *testing.T) {
	for names, want := range map[string]string{
		"bert large,bert large":           "bert large",
		"bert small lr=1,bert small lr=2": "bert small",
		"0.1 bert large,0.2 bert large":   "… bert large",
		"fit 1 fast,fit 2 fast":           "fit … fast",
		"fit all,fit":                     "fit",
		"run1,run10":                      "run1 …",
		"alone …":                         "alone …",
	} {
		row := make(fold.Row, strings.Count(names, ",")+1)
		for i, name := range strings.Split(names, ",") {
			row[i].Name = name
		}
		if got := row.Name(); got != want {
			t.Errorf("%s are called %q, want %q", names, got, want)
		}
	}
}

func TestEachStateOfASweepKeepsItsReason(t *testing.T) {
	row := fold.Row{
		{ID: 1, State: model.Succeeded, GPUs: []int{0}},
		{ID: 2, State: model.Succeeded, Reason: "2 processes were ended"},
		{ID: 3, State: model.Failed, Reason: "exit code 3"},
		{ID: 4, State: model.Paused, Reason: "by alice"},
		{ID: 5, State: model.Running, GPUs: []int{3}},
		{ID: 6, State: model.Queued, Reason: "needs 1 GPU"},
	}
	want := []fold.Group{
		{State: model.Queued, Count: 1, Reason: "needs 1 GPU", Job: 6},
		{State: model.Paused, Count: 1, Reason: "by alice", Job: 4},
		{State: model.Running, Count: 1, Job: 5},
		{State: model.Succeeded, Count: 2, Reason: "2 processes were ended", Job: 2},
		{State: model.Failed, Count: 1, Reason: "exit code 3", Job: 3},
	}
	if diff := cmp.Diff(want, row.Groups()); diff != "" {
		t.Error(diff)
	}
	if gpus, oneHost := row.GPUs(); !cmp.Equal(gpus, []int{3}) || !oneHost {
		t.Errorf("it runs on %v (on one host: %v), want only the GPU of the running job", gpus, oneHost)
	}
}
