package journal

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/daemon/inbox"
)

const (
	// maxLines is how many may wait for whoever reads the watcher's output.
	maxLines = 100_000
	// closeTimeout is how long the watcher's end waits for that reader.
	closeTimeout = time.Second
)

// An output writes lines in order. It leaves out those that nobody reads in time,
// and says so.
type output struct {
	lines   *inbox.Inbox[func()]
	dropped atomic.Int64
	closed  chan struct{}
}

func startOutput(log func(string)) *output {
	o := &output{lines: inbox.New[func()](), closed: make(chan struct{})}
	go func() {
		defer close(o.closed)
		for range o.lines.Ready() {
			for _, write := range o.lines.Take() {
				if write == nil {
					return
				}
				write()
			}
			if n := o.dropped.Swap(0); n > 0 {
				log(fmt.Sprintf("%d lines were left out, because nobody read them; `gpuwatch events` has every event", n))
			}
		}
	}()
	return o
}

func (o *output) add(write func()) {
	if o.lines.Len() >= maxLines {
		o.dropped.Add(1)
		return
	}
	o.lines.Put(write)
}

func (o *output) close() {
	o.lines.Put(nil)
	select {
	case <-o.closed:
	case <-time.After(closeTimeout):
	}
}
