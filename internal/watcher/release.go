package watcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A LeaseRequest picks leases by id, by GPU, or all of the caller's. With none of
// these it picks those that Holder holds, or else the caller's only timed one.
type LeaseRequest struct {
	IDs    []string `json:"ids"`
	GPUs   []int    `json:"gpus"`
	All    bool     `json:"all"`
	Holder proc.ID  `json:"holder"`
	// TTL is, for Renew, how long they last from now.
	TTL time.Duration `json:"ttl_ns"`
}

// Release ends leases, or with GPUs named that part of them. It returns the
// GPUs that it let go of.
func (w *Watcher) Release(ctx context.Context, c Caller, r LeaseRequest) ([]int, error) {
	return write(ctx, w, c, func() (freed []int, err error) {
		leases, err := w.pickLeases(c, r, "release")
		for _, l := range leases {
			gpus := slices.DeleteFunc(slices.Clone(l.GPUs), func(index int) bool { return len(r.GPUs) > 0 && !slices.Contains(r.GPUs, index) })
			w.shrink(l, gpus, event.LeaseReleased, "released by "+c.Name)
			freed = append(freed, gpus...)
		}
		slices.Sort(freed)
		return freed, err
	})
}

var errNothingToRenew = refusef("you hold no such lease with a time to renew; a process's lease lasts until the process exits")

// Renew moves the end of leases that the clock holds.
func (w *Watcher) Renew(ctx context.Context, c Caller, r LeaseRequest) ([]sampler.Lease, error) {
	if r.TTL <= 0 {
		return nil, invalidf("say how long the lease is to last from now, as in --ttl 2h")
	}
	return write(ctx, w, c, func() (renewed []sampler.Lease, err error) {
		leases, err := w.pickLeases(c, r, "renew")
		for _, l := range leases {
			if l.Holder.PID != 0 {
				continue
			}
			l.Renewed, l.Warned = time.Now(), false
			l.Expires = l.Renewed.Add(r.TTL)
			if w.seat(l) != nil {
				w.saveLease(l) // tendLeases replaces the supervisor when it exits
			}
			renewed = append(renewed, l.shown(w.host))
		}
		if err == nil && len(renewed) == 0 {
			err = errNothingToRenew
		}
		return renewed, err
	})
}

// pickLeases returns all that the request means, or none.
func (w *Watcher) pickLeases(c Caller, r LeaseRequest, verb string) ([]*lease, error) {
	all := w.sortedLeases()
	where := func(keep func(*lease) bool) []*lease {
		return slices.DeleteFunc(slices.Clone(all), func(l *lease) bool { return !keep(l) })
	}
	mine := func(l *lease) bool { return l.User.UID == c.UID && l.Job == 0 }
	var picked []*lease
	for _, id := range r.IDs {
		found := where(func(l *lease) bool { return l.ID == id })
		if len(found) == 0 {
			return nil, refusef("this watcher has no lease %s; see `gpuwatch leases`", text.Line(id))
		}
		picked = append(picked, found...)
	}
	for _, index := range r.GPUs {
		found := where(func(l *lease) bool { return slices.Contains(l.GPUs, index) && mine(l) })
		if len(found) == 0 {
			found = where(func(l *lease) bool { return slices.Contains(l.GPUs, index) })
		}
		if len(found) == 0 {
			return nil, refusef("this watcher has no lease of GPU %d; see `gpuwatch leases`", index)
		}
		picked = append(picked, found...)
	}
	switch {
	case r.All:
		return where(mine), nil
	case len(picked) > 0:
		picked = where(func(l *lease) bool { return slices.Contains(picked, l) })
		return w.checkPicked(c, picked, verb)
	}
	picked = where(func(l *lease) bool { return mine(l) && r.Holder.PID != 0 && l.Holder == r.Holder })
	if len(picked) > 0 {
		return picked, nil
	}
	picked = where(func(l *lease) bool { return mine(l) && l.Holder.PID == 0 })
	if len(picked) == 1 {
		return picked, nil
	}
	if r.TTL > 0 && len(picked) == 0 {
		return nil, errNothingToRenew
	}
	if count := len(where(mine)); count > 0 {
		return nil, refusef("you hold %s; say which to %s, with --gpu-ids or --all", text.Count(count, "lease"), verb)
	}
	return nil, refusef("you hold no lease")
}

func (w *Watcher) checkPicked(c Caller, picked []*lease, verb string) ([]*lease, error) {
	for _, l := range picked {
		if err := w.permit(c, own(l.User, fmt.Sprintf("%s %s", verb, l.where()))); err != nil {
			return nil, err
		}
		if l.Job != 0 {
			return nil, refusef("%s holds %s until it ends; to end it, `gpuwatch cancel %d`", l, l.where(), l.Job)
		}
	}
	return picked, nil
}
