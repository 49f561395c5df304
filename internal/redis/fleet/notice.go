package fleet

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxReports keeps a writer to Redis from flooding people with faults.
const maxReports = 32

func (n *Node) notify(typ event.Type, host, message string) {
	if n.opts.Notice != nil && n.ctx.Err() == nil {
		n.opts.Notice(event.Event{Type: typ, ID: event.NewID(), Time: time.Now(), Host: host, Message: text.Line(message)})
	}
}

// report sends a notice of a fault the first time that it is seen.
func (n *Node) report(message string) { n.reportAbout(message, message) }

// reportAbout is report for a fault whose wording may change.
func (n *Node) reportAbout(fault, message string) {
	n.mu.Lock()
	first := !n.reported[fault] && len(n.reported) < maxReports
	if first {
		n.reported[fault] = true
	}
	n.mu.Unlock()
	if first {
		n.notify(event.StoreFailed, n.opts.Host, message)
	}
}

func (n *Node) reportInvalidData() {
	n.report("removed data that no watcher wrote from the fleet's keys in Redis; find out who else writes to " + namespace + "*")
}
