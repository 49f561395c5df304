package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// An Explanation says why a rule fires or does not, as of the last Step.
type Explanation struct {
	Rule string `json:"rule"`
	When string `json:"when"`
	// State is as in [Status].
	State string `json:"state"`
	// Notes are about the rule as a whole.
	Notes    []string  `json:"notes,omitempty"`
	Subjects []Finding `json:"subjects"`
}

// A Finding is how one subject stands with a rule.
type Finding struct {
	// Subject names it for people: "GPU 1".
	Subject string `json:"subject"`
	Truth   Truth  `json:"truth"`
	// State is inactive, pending, firing or gave_up.
	State string `json:"state"`
	// Progress tells of the hold, the cooldown, the next check or reminder.
	Progress string `json:"progress,omitempty"`
	// Next is when that is due, if ever.
	Next    time.Time `json:"next,omitzero"`
	Clauses []Clause  `json:"clauses"`
}

// A Clause is one test of a condition, applied to one subject.
type Clause struct {
	Text  string `json:"text"`
	Truth Truth  `json:"truth"`
	// Values gives what it read, or why that is unknown: "util is 95%".
	Values []string `json:"values,omitempty"`
}

// Explain returns the explanation of a rule, or false if there is no such rule.
func (e *Engine) Explain(rule string) (Explanation, bool) {
	r := e.byName[rule]
	if r == nil {
		return Explanation{}, false
	}
	status := e.status(r)
	x := Explanation{Rule: rule, When: r.When, State: status.State, Notes: e.notes(r, status), Subjects: []Finding{}}
	if e.current {
		for _, row := range e.census.rows[r.each] {
			x.Subjects = append(x.Subjects, e.finding(r, row))
		}
	}
	return x, true
}

func (e *Engine) notes(r *runner, status Status) (notes []string) {
	host := r.states[hostKey]
	switch {
	case r.each == Event:
		types := make([]string, len(r.On))
		for i, t := range r.On {
			types[i] = string(t)
		}
		notes = append(notes, "it waits for "+strings.Join(types, " or "))
		if status.Pending > 0 && host != nil {
			notes = append(notes, fmt.Sprintf("the cooldown delays %s until %s", text.Count(status.Pending, "event"), r.cooled(host).Format(time.RFC3339)))
		}
	case !e.current:
		notes = append(notes, "there is no current sample, so everything is unknown")
	case len(e.census.rows[r.each]) == 0:
		notes = append(notes, fmt.Sprintf("there is no %s to check", r.each))
	case r.MinGPUs > 0 && host != nil:
		note := fmt.Sprintf("it needs %s, and has %d", text.Count(r.MinGPUs, "GPU"), len(r.held(e.census, e.last.now)))
		notes = append(notes, strings.TrimSuffix(note+"; "+e.progress(r, host), "; "))
	}
	if r.done {
		notes = append(notes, "it has fired once, and will not again until it is edited")
	}
	return notes
}

func (e *Engine) finding(r *runner, row *row) Finding {
	f := Finding{Subject: row.label(), Truth: r.expr.eval(row), State: inactive.String()}
	if st := r.states[row.key]; st != nil {
		f.State, f.Progress = e.phase(r, st).String(), e.progress(r, st)
		if due := r.due(st); due.After(e.last.now) {
			f.Next = due
		}
	}
	for _, c := range r.expr.clauses {
		f.Clauses = append(f.Clauses, e.clause(r, c, row))
	}
	return f
}

func (e *Engine) clause(r *runner, c *clause, row *row) Clause {
	shown := Clause{Text: c.text, Truth: c.eval(row)}
	allKnown := true
	for _, o := range c.operands {
		v := row.value(o)
		if allKnown = allKnown && v.lack == ""; v.lack == "" {
			shown.Values = append(shown.Values, row.describe(o))
			continue
		}
		if v.lack == uncovered {
			v.lack = e.windows[windowKey{r.each, o.name}].coverage(row.key)
		} else if v.lack == unreadable && row.gpu != nil {
			v.lack += ": " + text.Line(string(row.gpu.Error))
		} else if o.isIdle() {
			v.lack = row.whyNotIdle()
		}
		shown.Values = append(shown.Values, o.name+" is unknown: "+v.lack)
	}
	if shown.Truth == Unknown && allKnown {
		shown.Values = append(shown.Values, "it divides by zero")
	}
	return shown
}

// objection describes the values behind the first clause that is false.
func (x *Expr) objection(row *row) string {
	var values []string
	if i := slices.IndexFunc(x.clauses, func(c *clause) bool { return !c.presence && c.eval(row) == False }); i >= 0 {
		for _, o := range x.clauses[i].operands {
			values = append(values, row.describe(o))
		}
	}
	return text.Line(strings.Join(values, ", "))
}

// describe puts a known operand into words. "idle is false" alone would not say enough.
func (r *row) describe(o *operand) string {
	v := r.value(o)
	if o.isIdle() && v.number == 0 {
		return o.name + " is false: " + r.whyNotIdle()
	}
	return o.name + " is " + v.format(o.kind)
}

func (o *operand) isIdle() bool { return strings.TrimPrefix(o.name, "gpu.") == "idle" }

func (e *Engine) progress(r *runner, st *state) string {
	in := func(t time.Time) string { return units.FormatDuration(t.Sub(e.last.now)) }
	held := e.last.now.Sub(st.Since)
	switch {
	case st.Phase == gaveUp:
		return "gave up after " + text.Count(st.Tries, "check") + ", until the rule is edited"
	case st.Phase == firing && st.truth != True:
		return "offers, reminders and reaps are suspended"
	case st.Phase == firing && len(r.Repeat) > 0:
		return fmt.Sprintf("true for %s; next reminder in %s", units.FormatDuration(held), in(r.due(st)))
	case st.Phase == pending && st.Since.IsZero():
		return "the time counts from 0 again when it is true"
	case st.Phase != firing && !st.Since.IsZero() && held < r.For:
		return fmt.Sprintf("has been true for %s of %s", units.FormatDuration(held), units.FormatDuration(r.For))
	case st.Phase == pending:
		return "the cooldown ends in " + in(r.cooled(st))
	case !st.Since.IsZero():
		return "true for " + units.FormatDuration(held)
	}
	var parts []string
	if r.MaxTries > 0 && st.Tries > 0 {
		parts = append(parts, fmt.Sprintf("%d of %s failed", st.Tries, text.Count(r.MaxTries, "check")))
	}
	if next := r.due(st); next.After(e.last.now) {
		parts = append(parts, "next check in "+in(next))
	}
	return strings.Join(parts, "; ")
}

// String lays the explanation out for a terminal, in lines that all end.
func (x Explanation) String() string {
	var b strings.Builder
	line := func(format string, args ...any) {
		b.WriteString(text.Line(strings.TrimRight(fmt.Sprintf(format, args...), " ")) + "\n")
	}
	line("%s: %s", x.Rule, x.State)
	if x.When != "" {
		line("  when %s", strings.Join(strings.Fields(x.When), " "))
	}
	for _, note := range x.Notes {
		line("  %s", note)
	}
	for _, f := range x.Subjects {
		line("")
		line("%s", strings.TrimSuffix(fmt.Sprintf("%s: %v, %s; %s", f.Subject, f.Truth, f.State, f.Progress), "; "))
		width := 0
		for _, c := range f.Clauses {
			width = max(width, len([]rune(c.Text)))
		}
		for _, c := range f.Clauses {
			line("  %-7v  %-*s  %s", c.Truth, width, c.Text, strings.Join(c.Values, "; "))
		}
	}
	return b.String()
}
