package watcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const (
	// recentEvents is how many are kept in memory for those who follow them.
	recentEvents = 4096
	// longestBacklog bounds the samples and remarks that wait for a stuck disk or terminal.
	longestBacklog = 4096
)

// A journal takes samples, events and remarks off the loop's hands, to the
// history and the terminal. It is safe for concurrent use.
type journal struct {
	options Options
	history *history.Writer
	wake    chan struct{}
	failing bool

	mu      sync.Mutex
	backlog []entry
	// recent ends with event number written-1. news is closed when it grows.
	recent  []event.Event
	written int64
	news    chan struct{}
}

// An entry has one field set.
type entry struct {
	sample  *sampler.Snapshot
	event   *event.Event
	remark  string
	flushed chan int64
}

func openJournal(o Options) (*journal, error) {
	bounds := history.Options{Keep: o.Config.History.Keep, MaxBytes: int64(o.Config.History.MaxSize * (1 << 20))}
	writer, err := history.Open(paths.History(o.StateDir), bounds)
	if err != nil {
		return nil, unavailablef("%v", err)
	}
	return &journal{options: o, history: writer, wake: make(chan struct{}, 1), news: make(chan struct{})}, nil
}

func (j *journal) add(e entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.backlog) < longestBacklog || e.event != nil || e.flushed != nil {
		j.backlog = append(j.backlog, e)
	}
	signal(j.wake)
}

// signal wakes the reader of a channel of size one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (j *journal) addEvents(events []event.Event) {
	for i := range events {
		j.add(entry{event: &events[i]})
	}
}

// flush waits until all that was added has been written, and returns the cursor there.
func (j *journal) flush(ctx context.Context) int64 {
	flushed := make(chan int64, 1)
	j.add(entry{flushed: flushed})
	select {
	case cursor := <-flushed:
		return cursor
	case <-ctx.Done():
	case <-time.After(2 * time.Second): // a stuck disk must not hang every command
	}
	return 0
}

// run writes until ctx ends. It passes done the ids of the events that it wrote.
func (j *journal) run(ctx context.Context, done func(ids []string)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.wake:
			if ids := j.write(); len(ids) > 0 {
				done(ids)
			}
		}
	}
}

func (j *journal) write() (ids []string) {
	j.mu.Lock()
	backlog := take(&j.backlog)
	j.mu.Unlock()
	for _, e := range backlog {
		switch {
		case e.sample != nil:
			j.check(j.history.Sample(e.sample))
		case e.event != nil:
			if j.check(j.history.Event(*e.event)) {
				ids = append(ids, e.event.ID)
			}
			j.publish(*e.event)
			j.options.Show(*e.event)
		case e.flushed != nil:
			e.flushed <- j.written
		default:
			j.options.Log(e.remark)
		}
	}
	return ids
}

func (j *journal) check(err error) bool {
	if err != nil && !j.failing {
		j.options.Log("cannot write the history: " + err.Error())
	}
	j.failing = err != nil
	return err == nil
}

func (j *journal) publish(e event.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recent = append(j.recent[max(0, len(j.recent)+1-recentEvents):], e)
	j.written++
	close(j.news)
	j.news = make(chan struct{})
}

// since returns the events from cursor on, the cursor after them, and a channel
// that is closed when there are more.
func (j *journal) since(cursor int64) ([]event.Event, int64, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	count := min(max(j.written-cursor, 0), int64(len(j.recent)))
	return slices.Clone(j.recent[int64(len(j.recent))-count:]), j.written, j.news
}

func (j *journal) close() error { return j.history.Close() }
