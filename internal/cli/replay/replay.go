// Package replay runs the rule engine over recorded samples and events, and
// acts on nothing.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// A Replay is one run. Each host in the records gets an engine of its own.
type Replay struct {
	Rules []rules.Rule
	// Sampler says what counts as use of a GPU.
	Sampler config.Sampler
	// Host names the host of a log that names none.
	Host string
	// Since, unless zero, leaves out the samples before it.
	Since time.Time
	// Progress, if set, is told how much of the time up to now has been replayed.
	Progress func(done, total time.Duration)
	// Emit is given each event that the rules would have caused. Their ids are
	// counted up, so that two replays can be compared.
	Emit func(event.Event) error

	hosts            map[string]*host
	from, to         time.Time
	samples, events  int // read
	emitted          int
	fired            map[string]int // by rule
	rewinds, skipped int
	notes            []string
	known            known
}

type host struct {
	engine *rules.Engine
	last   *sampler.Snapshot
}

// History replays a watcher's history. It goes on past bad lines.
func (r *Replay) History(records iter.Seq2[history.Record, error]) error {
	const maxNotes = 20
	for record, err := range records {
		switch {
		case errors.Is(err, history.ErrNewer):
		case err != nil:
			if r.skipped++; r.skipped <= maxNotes {
				r.notes = append(r.notes, text.Line(err.Error()))
			}
			continue
		case record.Sample != nil:
			err = r.sample(record.Sample)
		default:
			err = r.event(*record.Event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Log replays samples alone. It stops at an error.
func (r *Replay) Log(samples iter.Seq2[*sampler.Snapshot, error]) error {
	for s, err := range samples {
		if err == nil {
			err = r.sample(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replay) host(name string) (*host, error) {
	if h := r.hosts[name]; h != nil {
		return h, nil
	}
	engine, err := rules.NewEngine(r.Rules)
	if err != nil {
		return nil, err
	}
	if r.hosts == nil {
		r.hosts, r.fired = map[string]*host{}, map[string]int{}
	}
	r.hosts[name] = &host{engine: engine}
	return r.hosts[name], nil
}

func (r *Replay) sample(s *sampler.Snapshot) error {
	if s.Time.Before(r.Since) {
		return nil
	}
	h, err := r.host(s.Host)
	if err != nil {
		return err
	}
	s.Host = cmp.Or(s.Host, r.Host)
	r.Sampler.Apply(s)
	if r.samples++; r.samples == 1 || s.Time.Before(r.from) {
		r.from = s.Time
	}
	if s.Time.After(r.to) {
		r.to = s.Time
	}
	r.known.add(s)
	if r.Progress != nil {
		r.Progress(r.to.Sub(r.from), time.Since(r.from))
	}
	if h.last != nil && s.Time.Before(h.last.Time) {
		r.rewinds++
	}
	if h.last != nil && anyExited(h.last, s) {
		h.engine.Nudge() // as a watcher does
	}
	h.last = s
	return r.emit(h, append(h.engine.Due(s.Time), h.engine.Step(s)...))
}

func anyExited(before, after *sampler.Snapshot) bool {
	for i := range min(len(before.GPUs), len(after.GPUs)) {
		now := after.GPUs[i].Processes
		for _, was := range before.GPUs[i].Processes {
			if now != nil && !slices.ContainsFunc(now, func(p sampler.Process) bool { return p.PID == was.PID }) {
				return true
			}
		}
	}
	return false
}

func (r *Replay) event(e event.Event) error {
	switch e.Type {
	case event.RuleFired, event.RuleRepeated, event.RuleResolved, event.RuleGaveUp:
		return nil // those of the rules of the time give way to the replayed ones
	}
	h, err := r.host(e.Host)
	if err != nil {
		return err
	}
	r.events++
	return r.emit(h, append(h.engine.Due(e.Time), h.engine.React(e)...))
}

// emit also offers each event to the rules. The engine makes sure that this ends.
func (r *Replay) emit(h *host, changes []rules.Change) error {
	for i := 0; i < len(changes); i++ {
		e := changes[i].Event
		r.emitted++
		e.ID = fmt.Sprintf("replay-%d", r.emitted)
		if e.Type == event.RuleFired {
			r.fired[e.Rule]++
		}
		if err := r.Emit(e); err != nil {
			return err
		}
		changes = append(changes, h.engine.React(e)...)
	}
	return nil
}

// Summary says, a line each and fit for a terminal, what was read, how often
// each rule fired, and which rules the records could not answer.
func (r *Replay) Summary() []string {
	lines := slices.Clone(r.notes)
	if r.skipped > 0 {
		lines = append(lines, "skipped "+text.Count(r.skipped, "bad line"))
	}
	if r.samples+r.events == 0 {
		return append(lines, "nothing was recorded in this time")
	}
	if r.rewinds > 0 {
		lines = append(lines, fmt.Sprintf("the samples go back in time at %s; the timers of the rules start again there", text.Count(r.rewinds, "place")))
	}
	if r.samples > 0 {
		lines = append(lines, fmt.Sprintf("replayed %s from %s to %s",
			text.Count(r.samples, "sample"), r.from.Local().Format(time.DateTime), r.to.Local().Format(time.DateTime)))
		if missing := r.known.missing(); missing != "" {
			lines = append(lines, "the samples have no "+missing+"; a condition that depends on those is unknown, and does not fire")
		}
	}
	for i, rule := range r.Rules {
		lines = append(lines, text.Line(fmt.Sprintf("rule %s: %s", rule.Name, r.outcome(i))))
	}
	return lines
}
