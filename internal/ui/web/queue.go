package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/fold"
)

const (
	// maxJobs bounds the work that a request for the page makes for the watcher's loop.
	maxJobs = 1000
	maxRows = 50
)

type queue struct {
	Rows []queueRow `json:"rows,omitempty"`
	// More counts the jobs that wait or run and are in no row.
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
	// Notes has a job's reason, or a line for each state of a sweep.
	Notes []string `json:"notes,omitempty"`
	// Start is when it is expected to start, or a sweep's first job.
	Start *model.Estimate `json:"start,omitempty"`
}

// readQueue is told how many jobs wait or run.
func readQueue(ctx context.Context, w Watcher, open int) (queue, error) {
	ctx, cancel := context.WithTimeout(ctx, watcherTimeout/4) // it waits for the first sample, which may never come
	defer cancel()
	jobs, err := api.Queue.Call(ctx, w.Client, model.QueueRequest{Sweeps: true, Limit: maxJobs})
	if err != nil || len(jobs) < maxJobs {
		return newQueue(jobs, 0), err
	}
	// The ended jobs of a long sweep may have crowded out those that wait.
	active, err := api.Queue.Call(ctx, w.Client, model.QueueRequest{Limit: maxJobs})
	jobs = append(active, slices.DeleteFunc(jobs, func(j model.JobView) bool { return !j.State.Ended() })...)
	slices.SortStableFunc(jobs, func(a, b model.JobView) int { return cmp.Compare(a.ID, b.ID) })
	jobs = slices.CompactFunc(jobs, func(a, b model.JobView) bool { return a.ID == b.ID })
	return newQueue(jobs, max(0, open-maxJobs)), err
}

// newQueue is told how many more jobs wait than it is given.
func newQueue(jobs []model.JobView, more int) queue {
	q := queue{More: more}
	for row := range fold.Sweeps(jobs) {
		if len(q.Rows) < maxRows {
			q.Rows = append(q.Rows, newQueueRow(row))
			continue
		}
		for _, g := range row.Groups() {
			if !g.State.Ended() {
				q.More += g.Count
			}
		}
	}
	return q
}

func newQueueRow(jobs fold.Row) queueRow {
	j := jobs.Lead()
	row := queueRow{
		ID: strconv.FormatInt(j.ID, 10), Name: text.Line(jobs.Name()), User: text.Line(j.User), State: j.State,
		Where: where(jobs, j), Since: *cmp.Or(j.Started, &j.Submitted), Start: j.ExpectedStart,
	}
	if j.Sweep != 0 {
		row.ID, row.Notes = fmt.Sprintf("%d–%d", j.Sweep, j.Sweep+int64(j.SweepSize)-1), sweepNotes(jobs)
	} else if j.Reason != "" {
		row.Notes = []string{text.Line(j.Reason)}
	}
	return row
}

func sweepNotes(jobs fold.Row) (notes []string) {
	for _, g := range jobs.Groups() {
		switch {
		case g.Reason == "":
			notes = append(notes, g.Tally())
		case g.State.Waiting():
			notes = append(notes, g.Tally()+"; "+text.Line(g.Reason))
		default:
			notes = append(notes, fmt.Sprintf("%s; job %d: %s", g.Tally(), g.Job, text.Line(g.Reason)))
		}
	}
	if rest := jobs[0].SweepSize - len(jobs); rest > 0 {
		notes = append(notes, fmt.Sprintf("%d not counted here; gpuwatch queue counts them all", rest))
	}
	return notes
}

// where names the GPUs that jobs in the state of their lead j have, or how many j wants.
func where(jobs fold.Row, j model.JobView) string {
	gpus, oneHost := jobs.GPUs()
	switch {
	case j.Started == nil && j.MIG != "":
		return "wants MIG " + text.Line(j.MIG)
	case j.Started == nil && j.GPUCount > 0:
		return "wants " + text.Count(j.GPUCount, "GPU")
	case !oneHost:
		return "several hosts"
	case j.Host != j.Owner:
		return text.GPUs(gpus) + " of " + j.Host
	}
	return text.GPUs(gpus)
}
