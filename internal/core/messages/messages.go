// Package messages owns the messages that have not reached their notifiers yet.
package messages

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The keys are ids, which sort by age.
const table = effect.Table[model.Delivery]("outbox")

// A Sender commits each message with what caused it, and keeps it until it has
// arrived or never will.
type Sender struct {
	out    *effect.Buffer
	cfg    *config.Config
	counts map[string]model.DeliveryCounts
	last   int64
	latest *sampler.Snapshot
}

// Load sends again what an earlier watcher did not see through.
func Load(out *effect.Buffer, cfg *config.Config, stored effect.Stored) (*Sender, error) {
	s := &Sender{out: out, cfg: cfg, counts: map[string]model.DeliveryCounts{}}
	return s, table.Each(stored, s.dispatch)
}

// SetConfig takes a config that has been read again.
func (s *Sender) SetConfig(cfg *config.Config) { s.cfg = cfg }

// Send returns the message's id. In to, config.Owner and config.Intruder stand for the
// event's users. If nobody has an address, it goes to the notifier's own recipients.
func (s *Sender) Send(d model.Delivery, to []string) string {
	d = s.save(d, to)
	s.dispatch(d)
	return d.ID
}

// SendAfterCrash stores a message that only the next watcher sends, unless it is withdrawn.
func (s *Sender) SendAfterCrash(d model.Delivery, to []string) string { return s.save(d, to).ID }

// Withdraw undoes SendAfterCrash.
func (s *Sender) Withdraw(id string) { table.Delete(s.out, id) }

func (s *Sender) save(d model.Delivery, to []string) model.Delivery {
	d.Message.To = append(d.Message.To, s.addresses(d.Notifier, &d.Message.Event, to)...)
	d.Created = s.out.Now()
	s.last = max(s.last+1, d.Created.UnixNano()) // the messages of one step keep their order
	d.ID = fmt.Sprintf("%016x-%s", s.last, s.out.NewID()[:8])
	table.Put(s.out, d.ID, d)
	return d
}

// addresses returns each once, and leaves out the users who have none.
func (s *Sender) addresses(notifier string, e *event.Event, to []string) (addresses []string) {
	add := func(address string, known bool) {
		if known && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	for _, word := range to {
		switch word {
		case config.Owner:
			add(s.cfg.Address(notifier, e.User))
		case config.Intruder:
			for _, p := range e.Processes {
				add(s.cfg.Address(notifier, p.User))
			}
		default:
			add(word, true)
		}
	}
	return addresses
}

func (s *Sender) dispatch(d model.Delivery) {
	counts := s.counts[d.Notifier]
	counts.Waiting++
	s.counts[d.Notifier] = counts
	s.out.AfterTry(effect.Send{Delivery: d})
}

// Delayed stores a message again after a try that failed.
func (s *Sender) Delayed(d model.Delivery) { table.Put(s.out, d.ID, d) }

// Done forgets a message that has arrived, or never will.
func (s *Sender) Done(d model.Delivery, arrived bool) {
	counts := s.counts[d.Notifier]
	counts.Waiting--
	if arrived {
		counts.Delivered++
	} else {
		counts.Failed++
	}
	s.counts[d.Notifier] = counts
	table.Delete(s.out, d.ID)
}

// Counts returns those of each notifier in the config.
func (s *Sender) Counts() map[string]model.DeliveryCounts {
	counts := map[string]model.DeliveryCounts{}
	for name := range s.cfg.Notifiers {
		counts[name] = s.counts[name]
	}
	return counts
}
