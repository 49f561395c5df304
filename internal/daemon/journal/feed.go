package journal

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const (
	// recentEvents is how many are kept in memory.
	recentEvents = 4096
	pageSize     = 1024
)

// A feed numbers the events of this run from zero, for those who follow them.
type feed struct {
	dir string

	mu sync.Mutex
	// recent ends with event number count-1. grown is closed when another comes.
	recent []event.Event
	count  int64
	grown  chan struct{}
	pages  []page
}

// A page is all that is kept of pageSize events in a row, to find them in the history.
type page struct {
	first, last string
	earliest    time.Time
}

func (f *feed) add(e event.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count%pageSize == 0 {
		f.pages = append(f.pages, page{first: e.ID, earliest: e.Time})
	}
	p := &f.pages[len(f.pages)-1]
	if p.last = e.ID; e.Time.Before(p.earliest) {
		p.earliest = e.Time
	}
	f.recent = append(f.recent[max(0, len(f.recent)+1-recentEvents):], e)
	f.count++
	close(f.grown)
	f.grown = make(chan struct{})
}

func (f *feed) end() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

// Follow waits for the events from a cursor on. Zero is this run's first.
func (j *Journal) Follow(ctx context.Context, cursor int64) (api.News, error) {
	for {
		news, grown := j.feed.since(max(cursor, 0))
		if len(news.Events)+news.Missed > 0 {
			return news, nil
		}
		cursor = news.Cursor
		select {
		case <-grown:
		case <-ctx.Done():
			return api.News{}, context.Cause(ctx)
		}
	}
}

func (f *feed) since(cursor int64) (_ api.News, grown <-chan struct{}) {
	f.mu.Lock()
	behind := int(max(f.count-cursor, 0))
	if behind <= len(f.recent) {
		defer f.mu.Unlock()
		return api.News{Events: slices.Clone(f.recent[len(f.recent)-behind:]), Cursor: f.count}, f.grown
	}
	p := f.pages[cursor/pageSize]
	f.mu.Unlock()
	// Counted from the end, a gap in the page can repeat events, but not hide one.
	events, wanted := p.read(f.dir), int(pageSize-cursor%pageSize)
	events = events[max(0, len(events)-wanted):]
	return api.News{Events: events, Cursor: cursor + int64(wanted), Missed: wanted - len(events)}, nil
}

func (p page) read(dir string) (events []event.Event) {
	for record, err := range history.Read(dir, history.Query{Since: p.earliest, Events: true}) {
		if err != nil || events == nil && record.Event.ID != p.first {
			continue
		}
		if events = append(events, *record.Event); record.Event.ID == p.last {
			return events
		}
		if len(events) == pageSize {
			break
		}
	}
	return nil
}
