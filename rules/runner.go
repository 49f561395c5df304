package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
)

// A runner is a rule at work.
type runner struct {
	Rule
	each        Subject
	expr        *Expr
	fingerprint string

	// states is by subject. A rule with MinGPUs or On speaks for the host, and
	// keeps that state under hostKey; its GPUs' states only hold.
	states  map[string]*state
	done    bool // Once, and it has fired
	backlog backlog
	dirty   bool

	// answered says that the condition has been other than unknown; until
	// then, wanted collects the operands that it lacked.
	answered bool
	wanted   []string
}

func (r *runner) state(key string) *state {
	st := r.states[key]
	if st == nil {
		st = &state{}
		r.states[key] = st
	}
	return st
}

// step takes the rule through a snapshot, and adds what happened to n.
func (r *runner) step(c *census, m *moment, n *news) {
	rows := c.rows[r.each]
	for _, row := range rows {
		st := r.state(row.key)
		st.truth, st.step = r.eval(row), m.step
		if r.MinGPUs > 0 {
			r.hold(st, m.now)
		} else if t := r.advance(st, m, m.now); t != "" {
			about := r.mention(row, st.Since)
			if t == event.RuleResolved {
				about.Detail = cmp.Or(r.expr.objection(row), about.Detail)
				if slices.ContainsFunc(st.About, func(before mention) bool { return before.Gist.State == about.Gist.State }) {
					about.Gist.State = "" // it is not what has changed
				}
			}
			r.tell(n, t, st, []mention{about})
		}
	}
	if r.MinGPUs > 0 {
		r.stepHost(c, m, n)
	} else if len(r.states) > len(rows) {
		r.stepAbsent(c, m, n)
	}
	if r.Once && len(n.fired) > 0 {
		r.finish()
	}
}

func (r *runner) eval(row *row) Truth {
	t := r.expr.eval(row)
	if r.answered = r.answered || t != Unknown; !r.answered {
		r.noteWanted(row, r.expr.operands)
	}
	return t
}

// noteWanted names the fields that row lacks, and the windows that lack only time.
func (r *runner) noteWanted(row *row, operands []*operand) {
	missing := func(o *operand) bool { return row.load(o) == nil }
	for _, o := range operands {
		inherited := o.window != nil && slices.ContainsFunc(o.window.input.operands, missing)
		if missing(o) && !inherited && !slices.Contains(r.wanted, o.name) {
			r.wanted = append(r.wanted, o.name)
		}
	}
}

// tell records an event of a subject.
func (r *runner) tell(n *news, t event.Type, st *state, about []mention) {
	r.dirty = true
	if t == event.RuleResolved {
		*st = state{Fired: st.Fired, truth: st.truth, step: st.step}
	} else if t != event.RuleGaveUp {
		st.About = about
	}
	n.add(t, about)
}

// stepAbsent deals with the subjects that are not in c. Those that are
// gone resolve, and of the others nothing is known.
func (r *runner) stepAbsent(c *census, m *moment, n *news) {
	var absent []string
	for key, st := range r.states {
		if st.step != m.step {
			absent = append(absent, key)
		}
	}
	slices.Sort(absent)
	for _, key := range absent {
		st := r.states[key]
		if !r.gone(c, key, st) {
			r.doubt(st)
			continue
		}
		r.dirty = r.dirty || st.stored()
		if st.Phase == firing {
			r.tell(n, event.RuleResolved, st, departed(st.About, c))
		}
		delete(r.states, key)
	}
}

// gone reports whether a subject that is not in c has surely ceased to exist.
// A GPU has once another card answers in its place, and its processes with it.
func (r *runner) gone(c *census, key string, st *state) bool {
	if r.each == Lease || r.each == Process && c.wouldList(key) {
		return true
	}
	if len(st.About) == 0 || len(st.About[0].GPUs) == 0 {
		return false
	}
	successor := gpuAt(c.byKey[hostKey].snapshot, st.About[0].GPUs[0])
	return successor != nil && successor.Error == "" && !slices.Contains(st.About[0].UUIDs, successor.UUID)
}

// stepHost steps a rule with MinGPUs, whose GPUs have been stepped.
func (r *runner) stepHost(c *census, m *moment, n *news) {
	host := r.state(hostKey)
	var since time.Time
	host.step = m.step
	switch host.truth, since = r.count(m); {
	case host.Phase == pending && host.truth == True:
		host.Since = since
	case host.Phase == firing && host.truth == True && m.now.Sub(since) < r.For:
		host.truth = Unknown // a GPU that stands in for another has yet to hold
	}
	switch t := r.advance(host, m, since); t {
	case event.RuleFired, event.RuleRepeated:
		r.tell(n, t, host, r.held(c, m.now))
	case event.RuleResolved:
		r.tell(n, t, host, restated(host.About, ""))
	case event.RuleGaveUp:
		r.tell(n, t, host, []mention{{Match: Match{Key: hostKey}}})
	}
}

// count returns whether enough GPUs are true. If so, they have been since the
// last of those that are needed became true.
func (r *runner) count(m *moment) (_ Truth, since time.Time) {
	var scratch [16]time.Time
	holds, possible := scratch[:0], 0
	for key, st := range r.states {
		if key == hostKey {
			continue
		}
		if st.step != m.step {
			r.doubt(st)
		}
		if st.truth == True {
			holds = append(holds, st.Since)
		}
		if st.truth != False {
			possible++
		}
	}
	switch {
	case len(holds) >= r.MinGPUs:
		slices.SortFunc(holds, time.Time.Compare)
		return True, holds[r.MinGPUs-1]
	case possible >= r.MinGPUs:
		return Unknown, since
	}
	return False, since
}

// held returns the GPUs that count towards MinGPUs.
func (r *runner) held(c *census, now time.Time) (gpus []mention) {
	for _, row := range c.rows[GPU] {
		if st := r.states[row.key]; r.hasHeld(st, now) {
			gpus = append(gpus, r.mention(row, st.Since))
		}
	}
	return gpus
}

func (r *runner) hasHeld(st *state, now time.Time) bool {
	return st != nil && st.truth == True && now.Sub(st.Since) >= r.For
}

// doubt makes a subject unknown, which restarts its hold.
func (r *runner) doubt(st *state) {
	if st.truth = Unknown; st.Phase != firing {
		r.hold(st, time.Time{})
	}
}

// finish ends a rule with Once. What fires is still followed until it resolves.
func (r *runner) finish() {
	r.done = true
	for _, st := range r.states {
		if st.Phase == pending {
			st.Phase, st.Since = inactive, time.Time{}
		}
	}
}
