package rules

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Lint returns warnings of likely mistakes: a test or a whole condition that
// is never or always true, and a number that seems to be in the wrong unit.
// Given a snapshot, it also warns of what these cards lack or cannot reach.
func (x *Expr) Lint(s *sampler.Snapshot) []string {
	var warnings []string
	for _, c := range x.clauses {
		if warning := x.lintClause(c, s); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	if warnings == nil && len(x.clauses) > 1 {
		if t := (probe{expr: x}).settled(x.root, x.clauses...); t != Unknown {
			warnings = append(warnings, fmt.Sprintf(`the condition is %s true; check its "and" and "or"`, howOften(t)))
		}
	}
	if s != nil {
		warnings = append(warnings, x.lacking(s)...)
	}
	return warnings
}

func howOften(t Truth) string {
	if t == True {
		return "always"
	}
	return "never"
}

func (x *Expr) lintClause(c *clause, s *sampler.Snapshot) string {
	if !c.simple || c.text == "true" { // that one is meant
		return ""
	}
	leaf := &condition{clause: c}
	if t := (probe{expr: x}).settled(leaf, c); t != Unknown {
		return fmt.Sprintf("%s is %s true%s", c.text, howOften(t), rangeHint(c))
	}
	if len(c.operands) == 0 || c.operands[0].field == nil {
		return ""
	}
	o := c.operands[0]
	for _, l := range c.constants {
		if doubt := doubtful(o.field, l); doubt != "" {
			return c.text + ": " + doubt
		}
	}
	if largest := largestMemory(s); largest > 0 && o.kind == kindSize && x.subject != Lease {
		here := probe{x, func(*operand, limits) limits { return limits{0, largest} }}
		if t := here.settled(leaf, c); t != Unknown {
			return fmt.Sprintf("%s is %s true here: the largest card has %s", c.text, howOften(t), number(largest).format(kindSize))
		}
	}
	return ""
}

// rangeHint says which values the operand of a simple clause takes.
func rangeHint(c *clause) string {
	if len(c.constants) == 0 || c.operands[0].field == nil {
		return ""
	}
	f, first := c.operands[0].field, c.constants[0]
	switch l := limitsOf(c.operands[0]); {
	case f.kind == kindText:
		return "; " + text.Suggest(first.text, f.choices)
	case f.kind == kindRatio && 1 < first.number && first.number <= 100:
		return fmt.Sprintf(": %s goes from 0 to 1; for %v%%, write %s", f.name, first.number, number(first.number/100).format(kindRatio))
	case f.whole && first.number != float64(int64(first.number)):
		return fmt.Sprintf(": %s is a whole number", f.name)
	case first.number <= l.least:
		return fmt.Sprintf(": %s is never below %v", f.name, l.least)
	case first.number >= l.most:
		return fmt.Sprintf(": %s is never above %v", f.name, l.most)
	}
	return ""
}

// doubtful says why l is hardly what f was meant to be compared with.
func doubtful(f *field, l literal) string {
	const fewMiB = 200 // and more GiB than most cards have
	bare := l.kind == kindNumber && l.number > 0
	switch {
	case f.choices != nil && !slices.Contains(f.choices, l.text):
		return fmt.Sprintf("%s is never %q; %s", f.name, l.text, text.Suggest(l.text, f.choices))
	case bare && f.large && l.number < fewMiB:
		return fmt.Sprintf("a bare number is in MiB; did you mean %vGiB?", l.number)
	case bare && f.kind == kindPercent && l.number < 1:
		return fmt.Sprintf("%s goes from 0 to 100; did you mean %s?", f.name, number(l.number*100).format(kindPercent))
	}
	return ""
}

// largestMemory returns 0 unless the size of every card is known.
func largestMemory(s *sampler.Snapshot) (largest float64) {
	if s == nil {
		return 0
	}
	for i := range s.GPUs {
		total, ok := s.GPUs[i].MemoryTotal.Get()
		if !ok {
			return 0
		}
		largest = max(largest, total)
	}
	return largest
}

// lacking warns of the readings that cards in s do not have, unless the
// condition asks about them with known.
func (x *Expr) lacking(s *sampler.Snapshot) (warnings []string) {
	for _, o := range x.operands {
		guarded := slices.ContainsFunc(x.clauses, func(c *clause) bool { return c.presence && slices.Contains(c.operands, o) })
		if o.window != nil || !o.field.sensor || guarded {
			continue
		}
		var gpus []int
		var why string
		for i := range s.GPUs {
			if v := o.field.read(&source{snapshot: s, now: s.Time, gpu: &s.GPUs[i]}); v.lack != "" && v.lack != unreadable {
				gpus, why = append(gpus, s.GPUs[i].Index), v.lack
			}
		}
		if gpus != nil {
			warnings = append(warnings, fmt.Sprintf("%s is unknown on %s: %s", o.name, text.GPUs(gpus), why))
		}
	}
	return warnings
}

// AdmitsOutsiders reports whether a condition on GPUs could be true of one on
// which an outsider computes. In doubt, it says that it could.
func (x *Expr) AdmitsOutsiders() bool {
	occupied := func(o *operand, l limits) limits {
		if o.field == nil {
			return l
		}
		present, function := o.window == nil, ""
		if !present {
			function = o.window.function
		}
		switch name := o.field.name; {
		case (name == "outsiders" || name == "processes") && (present || function == "max_over"):
			l.least = 1
		case (name == "idle" || name == "since_outsider") && (present || function == "min_over"):
			l.most = 0
		}
		return l
	}
	return probe{x, occupied}.can(True, x.root, x.clauses)
}

// NeedsProcesses reports whether a condition on GPUs is never true of a free
// one that gives no process list.
func (x *Expr) NeedsProcesses() bool { return !x.root.decidable(True) }

// decidable reports whether c could come out as want without a process list.
func (c *condition) decidable(want Truth) bool {
	if c.negated {
		want = want.not()
	}
	switch {
	case c.clause != nil:
		return c.clause.presence || !slices.ContainsFunc(c.clause.operands, func(o *operand) bool { return o.field != nil && o.field.listed })
	case want == c.decisive:
		return c.left.decidable(want) || c.right.decidable(want)
	}
	return c.left.decidable(want) && c.right.decidable(want)
}
