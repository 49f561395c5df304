package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A Request waits for GPUs.
type Request struct {
	// ID is the job's, if it is one.
	ID   int64
	User string
	GPUs int
	// Among lists, by index, the GPUs that would suit it once they are free.
	Among []int
	// Time is its limit; zero for none.
	Time time.Duration
	// Share is the part of each GPU that it takes beside others; zero for all of it.
	Share float64
	// Sweep is the same for the jobs of one submission. They are taken to last about as
	// long as each other, and to have the same After.
	Sweep int64
	// After lists the jobs that must end first. Of one that neither has a lease nor comes
	// earlier in the queue, nothing is known.
	After     []int64
	NotBefore time.Time
	// MayLeave is set if another host may run it, and so nothing is said of its start.
	MayLeave bool
	// Quotas are those that it counts against.
	Quotas []*Quota
}

// A Quota bounds what some requests and leases may hold together.
type Quota struct {
	// Max counts GPUs, or with PerRequest requests.
	Max        int
	PerRequest bool
	// Leases are the ids of those that count against it already.
	Leases []string
}

func (q *Quota) cost(gpus int) int {
	if q.PerRequest {
		return 1
	}
	return gpus
}

// Length returns how long a user's next run with this limit is likely to last, or
// zero if that is unknown. A limit of zero is none.
func (o *Outlook) Length(user string, limit time.Duration) time.Duration {
	if length := o.lengths(user, limit)[futures/2]; length != never {
		return length
	}
	return 0
}

func (o *Outlook) lengths(user string, limit time.Duration) *outcomes {
	h := o.historyOf(user)
	if h.lengths[limit] == nil {
		h.lengths[limit] = h.under(limit).remaining(0, cmp.Or(limit, never))
	}
	return h.lengths[limit]
}

// Starts says when each request will start, if they are served in this order and no
// other comes. Each must ask for at least one GPU.
func (o *Outlook) Starts(queue []Request) []model.Estimate {
	p := newPlay(o)
	starts := make([]model.Estimate, len(queue))
	for i := range queue {
		// When there will be room beside others depends on their memory, which is not foreseen.
		if waits := p.serve(&queue[i]); queue[i].Share == 0 {
			starts[i] = waits.estimate(o.now)
		}
	}
	return starts
}

// Count says when a request will start that comes after those ahead.
func (o *Outlook) Count(r Request, ahead []Request) *model.CountForecast {
	count := &model.CountForecast{Host: o.snapshot.Host, GPUs: r.GPUs}
	if len(r.Among) < r.GPUs {
		count.Basis = fmt.Sprintf("only %s can be given out", text.Count(len(r.Among), "GPU"))
		return count
	}
	count.Estimate = o.Starts(append(slices.Clip(ahead), r))[len(ahead)]
	count.Basis = fmt.Sprintf("%s and %s ahead", text.Count(len(o.Busy()), "busy GPU"), text.Count(len(ahead), "waiting job"))
	if len(ahead) == 0 {
		count.Basis = text.Count(len(o.Busy()), "busy GPU")
	}
	if len(o.bookings) > 0 {
		count.Basis += ", counting bookings"
	}
	if guesses := slices.ContainsFunc(o.stays, func(s stay) bool { return s.isGuess }); guesses || count.Likely == nil {
		count.Basis += ", with little history"
	}
	return count
}

// Forecast returns all that can be said of a host without knowing of a queue. With
// gpus above zero, that includes when so many will be free.
func (o *Outlook) Forecast(gpus int) model.Forecast {
	f := model.Forecast{Time: o.now, Busy: o.Busy()}
	if gpus > 0 {
		r := Request{GPUs: gpus}
		for i := range o.snapshot.GPUs {
			if gpu := &o.snapshot.GPUs[i]; gpu.Unfit() == "" {
				r.Among = append(r.Among, gpu.Index)
			}
		}
		f.Count = o.Count(r, nil)
	}
	return f
}
