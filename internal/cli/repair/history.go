package repair

import (
	"regexp"
	"strconv"
	"sync"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const (
	maxJob   = 999_999_999_999 // what a key can hold
	maxSweep = 1_000_000
)

// A past is what the history knows of jobs.
type past struct {
	lastJob int64
	// open holds the users of the jobs that were not seen to end.
	open map[int64]string
}

// A sweep is queued in one event, which has its last job only in the message.
var sweepMessage = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^the sweep of jobs \d+-(\d+) `) })

func readHistory(stateDir string) past {
	p := past{open: map[int64]string{}}
	for record, err := range history.Read(paths.History(stateDir), history.Query{Events: true}) {
		if err == nil { // what cannot be read only makes the list of losses shorter
			p.add(record.Event)
		}
	}
	return p
}

func (p *past) add(e *event.Event) {
	if e.Job <= 0 || e.Job > maxJob {
		return
	}
	last := e.Job
	switch e.Type {
	case event.JobQueued, event.JobPaused, event.JobRunning:
		if match := sweepMessage().FindStringSubmatch(e.Message); match != nil {
			if end, err := strconv.ParseInt(match[1], 10, 64); err == nil && end > last && end-last <= maxSweep {
				last = end
			}
		}
		for id := e.Job; id <= last; id++ {
			p.open[id] = e.User
		}
	case event.JobSucceeded, event.JobFailed, event.JobCancelled, event.JobTimedOut, event.JobLost:
		delete(p.open, e.Job)
	}
	p.lastJob = max(p.lastJob, last)
}
