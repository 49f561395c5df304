package forecast

import (
	"math"
	"slices"
	"time"
)

// Ages fall into steps that are each 9% longer than the last, from a second to four months.
const (
	firstStep        = 10 * time.Second
	stepsPerDoubling = 8
	steps            = 160
)

// memory is about how many runs a step remembers. A user's sweep of short jobs thus
// outweighs neither the other users nor what is known of their own long jobs.
const memory = 100

// priorRuns is how many runs a prior curve counts for: a guess against other users' runs,
// and those against a user's own.
const priorRuns = 3

// farBelow is how many times longer than a run its limit must be for it to have ended very early.
const farBelow = 100

// position returns the step that an age is in, and as the fraction how far into it.
func position(age time.Duration) float64 {
	return min(stepsPerDoubling*math.Log2(1+max(age, 0).Seconds()/firstStep.Seconds()), steps)
}

// ageAt is the inverse of position.
func ageAt(position float64) time.Duration {
	return time.Duration((math.Exp2(position/stepsPerDoubling) - 1) * float64(firstStep))
}

// A table is a life table of runs.
type table struct {
	Steps []step `json:"steps"`
	// Last is when it last took in a run.
	Last time.Time `json:"last,omitzero"`
}

type step struct {
	// Reached and Ended are the weights of the runs that got here, and that ended here.
	Reached float32 `json:"r,omitempty"`
	Ended   float32 `json:"e,omitempty"`
	// Count is how many ended here, however long ago.
	Count int `json:"n,omitempty"`
	// EarlyEnded and EarlyCount are the parts of those two that ended far below a limit.
	EarlyEnded float32 `json:"ee,omitempty"`
	EarlyCount int     `json:"en,omitempty"`
}

func (t *table) grow(n int) {
	t.Steps = append(t.Steps, make([]step, max(n-len(t.Steps), 0))...)
}

// record takes in a run that was watched from one age to another, and ended there or not.
// A limit of zero is none.
func (t *table) record(from, to, limit time.Duration, ended bool) {
	first, last := position(from), position(to)
	n := min(int(last)+1, steps)
	t.grow(n)
	for i := int(first); i < n; i++ {
		s, endsHere := &t.Steps[i], ended && i == n-1
		weight := float32(max(min(last, float64(i+1))-max(first, float64(i)), 0))
		if endsHere {
			weight = 1
		}
		s.Reached = s.Reached*(1-weight/memory) + weight
		if s.Ended *= 1 - weight/memory; endsHere {
			s.Ended++
			s.Count++
		}
		if s.EarlyEnded *= 1 - weight/memory; endsHere && i < earlySteps(limit) {
			s.EarlyEnded++
			s.EarlyCount++
		}
	}
}

// add takes in all runs of another table, which may be nil.
func (t *table) add(other *table) {
	if other == nil {
		return
	}
	t.grow(len(other.Steps))
	for i, s := range other.Steps {
		to := &t.Steps[i]
		*to = step{to.Reached + s.Reached, to.Ended + s.Ended, to.Count + s.Count, to.EarlyEnded + s.EarlyEnded, to.EarlyCount + s.EarlyCount}
	}
}

// earlySteps counts the steps that lie far below a limit.
func earlySteps(limit time.Duration) int { return int(position(limit / farBelow)) }

// under returns the table for a run with this limit. Far below the limit, only the ends
// of runs that were far below theirs count: a quick test says nothing of a job that asks for hours.
func (t *table) under(limit time.Duration) table {
	like := table{Steps: slices.Clone(t.Steps)}
	for i := range min(earlySteps(limit), len(like.Steps)) {
		s := &like.Steps[i]
		s.Ended, s.Count = s.EarlyEnded, s.EarlyCount
	}
	return like
}

// endedAfter counts the runs that were seen to end at about this age or later.
func (t *table) endedAfter(age time.Duration) (n int) {
	for i := int(position(age)); i < len(t.Steps); i++ {
		n += t.Steps[i].Count
	}
	return n
}

// A curve holds the chance that a run outlasts each step, given the age that it has.
type curve [steps]float64

// refine returns the Kaplan-Meier curve of the table for a run of this age, blended
// with a prior curve.
func (t *table) refine(prior *curve, age time.Duration) *curve {
	c, at := *prior, position(age)
	alive, priorAlive := 1.0, 1.0
	for i := int(at); i < steps; i++ {
		reached, ended := priorRuns*priorAlive, priorRuns*(priorAlive-prior[i])
		if i < len(t.Steps) {
			behind := max(at-float64(i), 0) * float64(t.Steps[i].Ended)
			reached, ended = reached+float64(t.Steps[i].Reached)-behind, ended+float64(t.Steps[i].Ended)-behind
		}
		if reached > 0 {
			alive *= max(1-ended/reached, 0)
		}
		c[i], priorAlive = alive, prior[i]
	}
	return &c
}

// quantile returns the age by which a run that has this age has ended with chance p.
func (c *curve) quantile(p float64, age time.Duration) time.Duration {
	from, alive := position(age), 1.0
	for i := int(from); i < steps; i++ {
		to := float64(i + 1)
		if c[i] <= 1-p {
			return ageAt(from + (to-from)*(alive-(1-p))/(alive-c[i]))
		}
		from, alive = to, c[i]
	}
	return never
}
