package core

import (
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A folding finds the jobs that add nothing but their number to a sweep's one row.
type folding struct {
	sweep int64
	// words are those that the sweep's names have in common so far.
	words []string
	// listed are its jobs that stand for those like them.
	listed []listedJob
}

type listedJob struct {
	model.Job
	view int
}

// count adds a job to the view of an earlier one like it, if there is one.
func (f *folding) count(j *jobs.Job, views []model.JobView) bool {
	if j.Submission != f.sweep || model.KeepCommonWords(f.words, j.Name) || !j.Over && !j.State.Waiting() {
		return false
	}
	for i := range f.listed {
		if other := &f.listed[i]; alike(&other.Job, &j.Job) {
			view := &views[other.view]
			view.Alike, view.LastAlike = view.Alike+1, j.ID
			return true
		}
	}
	return false
}

// list notes that a job has the view with this index. A sweep's first stands for no
// other, so that a row of one view is always one job.
func (f *folding) list(j *jobs.Job, view int) {
	switch {
	case j.Submission == f.sweep:
		f.listed = append(f.listed, listedJob{j.Job, view})
	case j.Size > 1:
		f.sweep, f.words, f.listed = j.Submission, strings.Split(j.Name, " "), f.listed[:0]
	}
}

func alike(a, b *model.Job) bool {
	sameHost := (a.Away == nil) == (b.Away == nil) && (a.Away == nil || a.Away.Host == b.Away.Host)
	return a.State == b.State && (a.Reason == "") == (b.Reason == "") && sameHost && slices.Equal(a.GPUs, b.GPUs)
}
