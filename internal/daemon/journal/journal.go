// Package journal takes samples, events and log lines off the loop's hands: to the
// history, to the watcher's output, and to those who follow events. A stuck disk
// stalls none of its callers, and a stuck terminal does not stall the history.
package journal

import (
	"context"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/daemon/inbox"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const (
	// maxBacklog bounds the samples that wait for a stuck disk.
	maxBacklog = 4096
	// flushTimeout keeps a stuck disk from hanging every command.
	flushTimeout = 2 * time.Second
)

// Options say where a Journal writes.
type Options struct {
	Dir    string
	Bounds history.Options
	// Show is given each event, and Log each other line. Both may block.
	Show func(event.Event)
	Log  func(string)
	// Written is told which events the history now has.
	Written func(ids []string)
}

// A Journal is safe for concurrent use.
type Journal struct {
	options Options
	backlog *inbox.Inbox[entry]
	output  *output
	feed    feed
	// The writer's own.
	history *history.Writer
	failing bool

	closing, closed chan struct{}
}

// An entry has one field set.
type entry struct {
	sample  *sampler.Snapshot
	event   *event.Event
	flushed chan struct{}
}

// Open starts a Journal.
func Open(o Options) (*Journal, error) {
	writer, err := history.Open(o.Dir, o.Bounds)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		options: o, backlog: inbox.New[entry](), output: startOutput(o.Log), feed: feed{dir: o.Dir, grown: make(chan struct{})},
		history: writer, closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go j.run()
	return j, nil
}

// Event adds one to the history, and shows it.
func (j *Journal) Event(e event.Event) {
	j.backlog.Put(entry{event: &e})
	j.output.add(func() { j.options.Show(e) })
}

// Sample adds one to the history.
func (j *Journal) Sample(s *sampler.Snapshot) {
	if j.backlog.Len() < maxBacklog {
		j.backlog.Put(entry{sample: s})
	}
}

// Log writes a line to the watcher's output.
func (j *Journal) Log(line string) { j.output.add(func() { j.options.Log(line) }) }

// Flush waits until the history has all that was added, and returns the cursor there.
func (j *Journal) Flush(ctx context.Context) int64 {
	flushed := make(chan struct{})
	j.backlog.Put(entry{flushed: flushed})
	select {
	case <-flushed:
	case <-ctx.Done():
	case <-time.After(flushTimeout):
	}
	return j.feed.end()
}

// Close writes what is left.
func (j *Journal) Close() error {
	close(j.closing)
	<-j.closed
	j.output.close()
	return j.history.Close()
}

func (j *Journal) run() {
	defer close(j.closed)
	for {
		select {
		case <-j.backlog.Ready():
			j.write()
		case <-j.closing:
			j.write()
			return
		}
	}
}

func (j *Journal) write() {
	var written []string
	var waiting []chan struct{}
	for _, e := range j.backlog.Take() {
		switch {
		case e.sample != nil:
			j.check(j.history.Sample(e.sample))
		case e.event != nil:
			if j.check(j.history.Event(*e.event)) {
				written = append(written, e.event.ID)
			}
			j.feed.add(*e.event)
		default:
			waiting = append(waiting, e.flushed)
		}
	}
	if len(written) > 0 {
		j.options.Written(written)
	}
	for _, flushed := range waiting {
		close(flushed)
	}
}

func (j *Journal) check(err error) bool {
	if err != nil && !j.failing {
		j.Log("cannot write the history: " + err.Error())
	}
	j.failing = err != nil
	return err == nil
}

// Missing returns those of some events, oldest first, that the history in dir lacks,
// and the ids of the rest.
func Missing(dir string, events []event.Event) (missing []event.Event, written []string) {
	if len(events) == 0 {
		return nil, nil
	}
	found := map[string]bool{}
	for record, err := range history.Read(dir, history.Query{Since: events[0].Time, Events: true}) {
		if err == nil {
			found[record.Event.ID] = true
		}
	}
	for _, e := range events {
		if found[e.ID] {
			written = append(written, e.ID)
		} else {
			missing = append(missing, e)
		}
	}
	return missing, written
}
