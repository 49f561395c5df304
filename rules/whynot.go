package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// WhyNot says in one line why none of these rules fires on the GPU with this
// index, as of the last Step: the clauses that fail, with their values. If one
// needs nothing but time, wait is how much. why is empty if one of them fires.
func (e *Engine) WhyNot(rules []string, gpu int) (why string, wait time.Duration) {
	rows := e.census.rows[GPU]
	i := slices.IndexFunc(rows, func(r *row) bool { return r.gpu.Index == gpu })
	if !e.current || i < 0 {
		return "there is no current sample of it", 0
	}
	var causes []string
	for _, name := range rules {
		r := e.byName[name]
		if r == nil || r.each != GPU {
			continue
		}
		switch cause, in := e.whyNot(r, rows[i]); {
		case cause == "":
			return "", 0
		case in > 0 && (wait == 0 || in < wait):
			why, wait = cause, in
		case !slices.Contains(causes, cause):
			causes = append(causes, cause)
		}
	}
	return text.Line(cmp.Or(why, strings.Join(causes, "; "))), wait
}

func (e *Engine) whyNot(r *runner, row *row) (why string, wait time.Duration) {
	st, now := cmp.Or(r.states[row.key], &state{}), e.last.now
	// With MinGPUs a GPU only holds, and the host's state fires.
	deciding := st
	if r.MinGPUs > 0 {
		deciding = cmp.Or(r.states[hostKey], &state{})
	}
	switch {
	case deciding.surelyFires() && (r.MinGPUs == 0 || r.hasHeld(st, now)):
		return "", 0
	case deciding.Phase == gaveUp:
		return fmt.Sprintf("rule %s %s", r.Name, e.progress(r, deciding)), 0
	case r.done && deciding.Phase != firing:
		return fmt.Sprintf("rule %s has fired once, and will not again until it is edited", r.Name), 0
	case r.expr.eval(row) != True:
		if wait = r.expr.trueIn(row); wait > 0 {
			wait = max(wait+r.For, r.cooled(deciding).Sub(now))
		}
		return e.describeFailures(r, row), wait
	case r.MinGPUs > 0 && deciding.truth != True:
		return fmt.Sprintf("rule %s waits until %d GPUs match at once", r.Name, r.MinGPUs), 0
	}
	since := cmp.Or(st.Since, later(now, r.nextCheck(deciding)))
	ready := since.Add(r.For)
	if deciding.Phase != firing {
		ready = later(ready, r.due(deciding))
	}
	return fmt.Sprintf("rule %s matches, and waits: %s", r.Name, cmp.Or(e.progress(r, deciding), "it has yet to be checked")), max(ready.Sub(now), 0)
}

// describeFailures words the clauses that keep a rule's condition from being true.
func (e *Engine) describeFailures(r *runner, row *row) string {
	var causes []string
	for _, f := range r.expr.root.failures(True, row) {
		reads := func(name string) bool { return len(f.operands) == 1 && f.operands[0].name == name }
		needs := f.text
		if f.want == False {
			needs = "not (" + needs + ")"
		}
		var cause string
		switch {
		case reads("idle") && !row.idle().equal(boolean(true)):
			cause = row.whyNotIdle()
		case reads("since_outsider") && row.sinceOutsider().lack == "" && row.sinceOutsider().number != endless:
			cause = fmt.Sprintf("it was used outside the queue %s ago, and rule %s needs %s",
				units.FormatDuration(seconds(row.sinceOutsider().number).Truncate(time.Second)), r.Name, needs)
		default:
			values := strings.Join(e.clause(r, f.clause, row).Values, " and ")
			cause = fmt.Sprintf("rule %s needs %s, but %s", r.Name, needs, cmp.Or(values, "that is never so"))
		}
		causes = append(causes, cause)
	}
	return strings.Join(causes, "; ")
}

// A failure is a clause that does not have the truth that its condition needs of it.
type failure struct {
	*clause
	want Truth
}

// failures returns the clauses that keep c from coming out as want.
func (c *condition) failures(want Truth, r *row) []failure {
	if c.fold(func(leaf *clause) Truth { return leaf.eval(r) }) == want {
		return nil
	}
	if c.negated {
		want = want.not()
	}
	if c.clause != nil {
		return []failure{{c.clause, want}}
	}
	return append(c.left.failures(want, r), c.right.failures(want, r)...)
}

// trueIn returns how soon the condition will be true if nothing changes but
// since_outsider, or 0 if that is not enough.
func (x *Expr) trueIn(r *row) (soonest time.Duration) {
	for _, c := range x.clauses {
		if !c.simple || len(c.operands) == 0 || c.operands[0].name != "since_outsider" {
			continue
		}
		for _, bound := range c.constants {
			left := bound.number - r.sinceOutsider().number
			if left < 0 {
				continue
			}
			wait, then := seconds(left)+time.Millisecond, newRow(GPU)
			then.reset(r.source)
			then.now = then.now.Add(wait)
			if x.eval(then) == True && (soonest == 0 || wait < soonest) {
				soonest = wait
			}
		}
	}
	return soonest
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
