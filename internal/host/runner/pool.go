package runner

import (
	"slices"
	"time"
)

// A Pool keeps supervisors ready, because starting one takes longer than all
// the rest of a launch. It is not safe for concurrent use.
type Pool struct {
	// Command starts a process that calls Supervise.
	Command []string

	spare *Supervisor   // has had no order, so can become anyone
	idle  []*Supervisor // oldest first
}

// keepIdle is how long a supervisor waits for its user's next job.
const keepIdle = 2 * time.Second

// Take returns a supervisor that will run as account. Until it has an order it
// holds nothing, and it exits if this process does.
func (p *Pool) Take(account *Account) (*Supervisor, error) {
	for i, s := range slices.Backward(p.idle) {
		if s.account.equal(account) && s.ID.Alive() {
			p.idle = slices.Delete(p.idle, i, i+1)
			return s, nil
		}
	}
	s := p.spare
	p.spare = nil
	if s == nil || !s.ID.Alive() {
		if s != nil {
			s.Dismiss()
		}
		var err error
		if s, err = start(p.Command); err != nil {
			return nil, err
		}
	}
	s.account = account
	return s, nil
}

// Put takes back a supervisor whose job has ended without being stopped. One
// that was told to stop must be dismissed, or the signal could hit its next job.
func (p *Pool) Put(s *Supervisor) {
	s.idleSince = time.Now()
	p.idle = append(p.idle, s)
}

// Tend dismisses supervisors that have been idle for a while, and keeps a spare
// one for as long as work is waiting.
func (p *Pool) Tend(waiting bool) {
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) > keepIdle {
		p.idle[0].Dismiss()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	switch {
	case waiting && p.spare == nil:
		p.spare, _ = start(p.Command) // Take tries again, and reports
	case !waiting && p.spare != nil:
		p.spare.Dismiss()
		p.spare = nil
	}
}

// Empty reports whether it keeps no supervisor.
func (p *Pool) Empty() bool { return p.spare == nil && len(p.idle) == 0 }

// Close dismisses all that are in the pool.
func (p *Pool) Close() {
	for _, s := range p.idle {
		s.Dismiss()
	}
	p.idle = nil
	p.Tend(false)
}
