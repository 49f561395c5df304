// Package wait finds GPUs that match a condition, now or in time, without the queue.
package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/observe"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/perhost"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// lookEvery is the time between looks while no process exits.
const lookEvery = time.Second

// A Wish is for a number of GPUs on one host that meet a rule.
type Wish struct {
	// Rule has the condition and its timing. Its MinGPUs is how many are wanted.
	rules.Rule
	// GPUIDs, if set, are the only ones that will do.
	GPUIDs []int
	Fleet  bool
}

// A Find is the GPUs that match on one host.
type Find struct {
	Snapshot *sampler.Snapshot
	GPUs     []int
	fired    rules.Change
}

// Message words the find for --notify. With starting, the command is about to run there.
func (f Find) Message(starting bool) notify.Message {
	e, news := f.fired.Event, f.fired.News("")
	e.ID = event.NewID()
	d := draft.Of(e, "")
	d.Say(news.Headline)
	if news.Free {
		d.OfferFreeGPUs(len(f.GPUs))
	}
	if d.Origin = "Sent by gpuwatch wait."; starting {
		d.Next = []string{"Your command starts now."}
	}
	return messages.Compose(d)
}

// Closest keeps the n GPUs that are nearest to one another.
func (f Find) Closest(n int) Find {
	f.GPUs = placement.Closest(f.Snapshot.GPUs, f.GPUs, n)
	return f
}

// ErrGaveUp means that the rule has used up its tries.
var ErrGaveUp = errors.New("gave up: too few GPUs matched in the allowed number of tries")

// A Search follows a Wish.
type Search struct {
	wish     Wish
	observer *observe.Observer
	rule     *perhost.Rule
	hosts    []model.Host
	fired    map[string]rules.Change
	// needsProcesses is set if the condition is never true without a process list.
	needsProcesses bool
}

// NewSearch returns an error for a condition that is malformed.
func NewSearch(wish Wish, observer *observe.Observer) (*Search, error) {
	expr, err := rules.Compile(wish.When, rules.GPU)
	if err != nil {
		return nil, fmt.Errorf("--when: %w", err)
	}
	if len(wish.GPUIDs) > 0 {
		wish.When = fmt.Sprintf("(%s) and index in [%s]", wish.When, text.Indices(wish.GPUIDs))
	}
	rule, err := perhost.New(wish.Rule, nil)
	return &Search{wish: wish, observer: observer, rule: rule, fired: map[string]rules.Change{}, needsProcesses: expr.NeedsProcesses()}, err
}

// Look takes one look, and returns what it found on each host that has enough.
// The first also refuses a wish that no host can meet.
func (s *Search) Look(ctx context.Context) ([]Find, error) {
	hosts, err := s.observer.Hosts(ctx, s.wish.Fleet)
	if err == nil && s.hosts == nil {
		err = s.feasible(hosts)
	}
	if err != nil {
		for _, h := range s.hosts {
			s.rule.Step(h.Name, nil)
		}
		return nil, err
	}
	s.hosts = hosts
	var finds []Find
	gaveUp := true
	for _, h := range hosts {
		h.Snapshot.Spacing = max(h.Snapshot.Spacing, h.Snapshot.Took, lookEvery)
		for _, change := range s.rule.Step(h.Name, h.Fresh()) {
			s.fired[h.Name] = change
		}
		gaveUp = gaveUp && s.fired[h.Name].Event.Type == event.RuleGaveUp
		find := Find{Snapshot: h.Snapshot, fired: s.fired[h.Name]}
		for _, match := range s.rule.Engine(h.Name).Firing(s.wish.Name) {
			find.GPUs = append(find.GPUs, match.GPUs...)
		}
		slices.Sort(find.GPUs)
		if len(find.GPUs) >= s.wish.MinGPUs {
			finds = append(finds, find)
		}
	}
	if gaveUp {
		return nil, ErrGaveUp
	}
	return finds, nil
}

// NeedsTime reports whether the condition has a window, which one look cannot fill.
func (s *Search) NeedsTime() bool { return s.rule.Engine(s.hosts[0].Name).Window() > 0 }

func (s *Search) feasible(hosts []model.Host) (err error) {
	for _, h := range hosts {
		gpus := slices.Clone(h.Snapshot.GPUs)
		for i := range gpus {
			gpus[i].NoProcesses = gpus[i].NoProcesses && s.needsProcesses
			gpus[i].Instances = nil // a condition can hold on a split card too
		}
		if err = placement.Feasible(model.Need{GPUs: s.wish.MinGPUs, GPUIDs: s.wish.GPUIDs}, gpus, placement.Limits{}); err == nil {
			return nil
		}
	}
	if s.wish.Fleet {
		return &model.Error{Kind: model.Refused, Message: "no host of the fleet has these GPUs; see `gpuwatch status --fleet`"}
	}
	return &model.Error{Kind: model.Refused, Message: err.Error()}
}

// Until looks again and again until take accepts a find. If the first look fails
// so does it; trouble is told of later failures, once for each run of them.
func (s *Search) Until(ctx context.Context, take func(Find) (bool, error), trouble func(error)) error {
	for failing := false; ; {
		finds, err := s.Look(ctx)
		if err != nil && (s.hosts == nil || ctx.Err() != nil || errors.Is(err, ErrGaveUp)) {
			return err
		}
		if err != nil && !failing {
			trouble(err)
		}
		failing = err != nil
		for _, find := range finds {
			if taken, err := take(find); taken || err != nil {
				return err
			}
		}
		s.pause(ctx)
	}
}

// pause returns when the next look is due, or when a process on a GPU exits.
func (s *Search) pause(ctx context.Context) {
	gap := lookEvery
	if s.wish.Fleet {
		ctx, cancel := context.WithTimeout(ctx, gap)
		defer cancel()
		<-ctx.Done()
		return
	}
	here := s.hosts[0]
	engine := s.rule.Engine(here.Name)
	if next, ok := engine.Next(); ok && next.After(here.Snapshot.Time) {
		gap = min(gap, max(time.Until(next), time.Millisecond))
	}
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	for _, gpu := range here.Snapshot.GPUs {
		for _, p := range gpu.Processes {
			if id := proc.Local(p.PID, p.StartTicks); id.Alive() {
				go func() {
					if id.Wait(ctx) == nil {
						wake()
					}
				}()
			}
		}
	}
	select {
	case <-time.After(gap):
	case <-ctx.Done():
		engine.Nudge()
	}
}
