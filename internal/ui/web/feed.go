package web

import (
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const maxEvents = 40

// A notice is what the page shows of an event.
type notice struct {
	ID      string     `json:"id"`
	Time    time.Time  `json:"time"`
	Type    event.Type `json:"type"`
	Message string     `json:"message"`
}

// A feed keeps the latest events. It reads the history once, and from then on
// only asks the watcher for newer ones.
type feed struct {
	dir         string
	historyRead bool
	cursor      int64
	notices     []notice // newest first
}

func (f *feed) latest(ctx context.Context, w Watcher) ([]notice, error) {
	info, err := api.Info.Call(ctx, w.Client, api.None{})
	if err != nil {
		return nil, err
	}
	if !f.historyRead {
		f.historyRead, f.cursor = true, info.Cursor
		f.readHistory()
	}
	if info.Cursor > f.cursor { // or else Follow would wait
		news, err := api.Follow.Call(ctx, w.Client, max(f.cursor, info.Cursor-maxEvents))
		if err != nil {
			return nil, err
		}
		f.cursor, f.notices = news.Cursor, withNewer(f.notices, news.Events...)
	}
	return f.notices, nil
}

// readHistory skips what cannot be read: `events` and `report` warn of that.
func (f *feed) readHistory() {
	q := history.Query{Since: time.Now().Add(-7 * units.Day), Events: true}
	files, _ := history.Files(f.dir, q)
	for _, file := range slices.Backward(files) {
		var last []event.Event
		for record, err := range file.Read(q) {
			if err == nil {
				last = append(last[max(0, len(last)+1-maxEvents):], *record.Event)
			}
		}
		if f.notices = append(f.notices, withNewer(nil, last...)...); len(f.notices) >= maxEvents {
			f.notices = f.notices[:maxEvents]
			return
		}
	}
}

// withNewer skips an event that is there already, having reached the history
// just as that was read.
func withNewer(notices []notice, events ...event.Event) []notice {
	for _, e := range events {
		if !slices.ContainsFunc(notices, func(n notice) bool { return n.ID == e.ID }) {
			notices = slices.Insert(notices, 0, notice{e.ID, e.Time, e.Type, text.Line(e.Message)})
		}
	}
	return notices[:min(len(notices), maxEvents)]
}
