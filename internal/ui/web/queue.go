package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

const (
	// maxJobs bounds the work that a request for the page makes for the watcher's loop.
	maxJobs = 1000
	maxRows = 50
)

type queue struct {
	Rows []queueRow `json:"rows,omitempty"`
	// More counts the jobs that are in no row.
	More int `json:"more"`
}

// A queueRow is a job, or a sweep.
type queueRow struct {
	ID    string      `json:"id"`
	Name  string      `json:"name"`
	User  string      `json:"user"`
	State model.State `json:"state"`
	Where string      `json:"where"`
	Since time.Time   `json:"since"`
	Note  string      `json:"note"`
}

// readQueue is told how many jobs wait or run.
func readQueue(ctx context.Context, w *watcher.Watcher, open int) (queue, error) {
	ctx, cancel := context.WithTimeout(ctx, watcherTimeout/4) // it waits for the first sample, which may never come
	defer cancel()
	jobs, err := w.Queue(ctx, watcher.Visitor(), watcher.QueueRequest{Most: maxJobs})
	q := queue{More: max(0, open-maxJobs)}
	for len(jobs) > 0 && len(q.Rows) < maxRows {
		n := 1
		for n < len(jobs) && jobs[n].Sweep != 0 && jobs[n].Sweep == jobs[0].Sweep {
			n++
		}
		q.Rows, jobs = append(q.Rows, newQueueRow(jobs[:n])), jobs[n:]
	}
	q.More += len(jobs)
	return q, err
}

// newQueueRow shows a sweep as a job of it that runs, or else as its first.
func newQueueRow(jobs []watcher.JobView) queueRow {
	j := jobs[max(0, slices.IndexFunc(jobs, func(j watcher.JobView) bool { return j.State == model.Running }))]
	row := queueRow{
		ID: strconv.FormatInt(j.ID, 10), Name: text.Line(j.Name), User: text.Line(j.User), State: j.State,
		Where: where(jobs, j), Since: *cmp.Or(j.Started, &j.Submitted), Note: text.Line(j.Reason),
	}
	if j.Sweep == 0 {
		return row
	}
	counts, reason := map[model.State]int{}, ""
	for _, member := range jobs {
		if counts[member.State]++; reason == "" && member.State.Waiting() {
			reason = "; " + text.Line(member.Reason)
		}
	}
	row.ID = fmt.Sprintf("%d–%d", j.Sweep, j.Sweep+int64(j.SweepSize)-1)
	row.Name, _, _ = strings.Cut(row.Name, " ") // the rest tells one job from another
	row.Note = model.Tally(counts) + reason
	return row
}

// where names the GPUs that the jobs have, or how many j wants.
func where(jobs []watcher.JobView, j watcher.JobView) string {
	if j.Started == nil && j.Wants > 0 {
		return "wants " + text.Count(j.Wants, "GPU")
	}
	var gpus []int
	for _, other := range jobs {
		if other.Started != nil && other.Host != j.Host {
			return "several hosts"
		}
		gpus = append(gpus, other.GPUs...)
	}
	slices.Sort(gpus)
	if j.Host != j.Owner {
		return text.GPUs(slices.Compact(gpus)) + " of " + j.Host
	}
	return text.GPUs(slices.Compact(gpus))
}
