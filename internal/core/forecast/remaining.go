package forecast

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

const (
	// enoughRuns is the least that an estimate can be said to rest on.
	enoughRuns = 3
	// minGuessAge is the age below which a run says nothing of its own length.
	minGuessAge = 10 * time.Minute
	// endsEarly is the chance that a run ends before its limit, where nothing else is known.
	endsEarly = 0.4
)

// A history is the model's runs and those that go on, as one user sees them.
type history struct {
	own, others table
	// lengths caches those of a run that has yet to start, by its limit.
	lengths map[time.Duration]*outcomes
}

func (o *Outlook) historyOf(user string) *history {
	if h := o.histories[user]; h != nil {
		return h
	}
	h := &history{lengths: map[time.Duration]*outcomes{}}
	for _, t := range o.tables {
		if t.user == user {
			h.own.add(t.table)
		} else {
			h.others.add(t.table)
		}
	}
	o.histories[user] = h
	return h
}

// under returns the history that bears on a run with this limit, which may be never.
func (h *history) under(limit time.Duration) *history {
	if limit == never {
		return h
	}
	return &history{own: h.own.under(limit), others: h.others.under(limit)}
}

// isThin reports whether too few runs have lasted this long to go by them.
func (h *history) isThin(age time.Duration) bool {
	return h.own.endedAfter(age)+h.others.endedAfter(age) < enoughRuns
}

// remaining returns the times that a run of this age may have left, shortest first.
// left is the time to its limit, or never.
func (h *history) remaining(age, left time.Duration) *outcomes {
	if h.isThin(age) && left == never && age < minGuessAge {
		return always(never)
	}
	times := new(outcomes)
	c := h.own.refine(h.others.refine(guess(age, left), age), age)
	for k := range times {
		times[k] = left
		if end := c.quantile((float64(k)+0.5)/futures, age); end != never {
			times[k] = min(max(end-age, 0), left)
		}
	}
	return times
}

// guess returns the curve to go by without any history: a run most likely uses up its
// limit, and one without a limit lasts as long again as it has run.
func guess(age, left time.Duration) *curve {
	var c curve
	for i := range c {
		more := max(ageAt(float64(i+1))-age, 0).Seconds()
		if left == never {
			c[i] = 1 / (1 + more/max(age, minGuessAge).Seconds())
		} else {
			c[i] = 1 - endsEarly*min(more/max(left, time.Second).Seconds(), 1)
		}
	}
	return &c
}

// basis says what the remaining times rest on.
func (h *history) basis(user string, age time.Duration, limited bool) string {
	switch thin := h.isThin(age); {
	case thin && limited:
		return "its time limit, and little history"
	case thin && age < minGuessAge:
		return "too little history, and no time limit"
	case thin:
		return "little history, so a guess from how long it has run"
	}
	user, own, others := cmp.Or(user, "unknown users"), h.own.endedAfter(age), h.others.endedAfter(age)
	basis := fmt.Sprintf("%s of %s and %d of others", text.Count(own, "earlier run"), user, others)
	switch {
	case own == 0:
		basis = text.Count(others, "earlier run") + " of other users"
	case others == 0:
		basis = text.Count(own, "earlier run") + " of " + user
	}
	if limited {
		return "its time limit, and " + basis
	}
	return basis
}
