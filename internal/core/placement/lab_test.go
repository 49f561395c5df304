package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const gib = 1024

var epoch = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

type need = model.Need

// A lab is a host of 80 GiB GPUs under the rule `idle`, and its queue.
type lab struct {
	placement.Host
	queue    placement.Queue
	requests map[int64]placement.Request
}

func newLab(gpus int) *lab {
	l := &lab{requests: map[int64]placement.Request{}, Host: placement.Host{
		Now: epoch, Snapshot: &sampler.Snapshot{}, Offered: placement.Verdicts{},
		Settling: map[int]bool{}, Reserved: map[string]bool{}, GroupRunning: map[int64]int{},
	}}
	for i := range gpus {
		l.Snapshot.GPUs = append(l.Snapshot.GPUs, sampler.GPU{Index: i, Processes: []sampler.Process{}})
	}
	l.sample()
	return l
}

func (l *lab) gpu(i int) *sampler.GPU { return &l.Snapshot.GPUs[i] }

// sample brings memory and offers into line with the processes and leases.
func (l *lab) sample() {
	for i := range l.Snapshot.GPUs {
		gpu, used, quiet := l.gpu(i), 0.0, true
		for _, p := range gpu.Processes {
			memory, _ := p.Memory.Get()
			used, quiet = used+memory, quiet && !p.Outsider()
		}
		gpu.MemoryUsed, gpu.MemoryFree = sampler.Known(used), sampler.Known(80*gib-used)
		l.Offered[i] = placement.Verdict{Now: quiet && !l.Snapshot.Leased(i), OnceFree: quiet}
	}
}

// compute puts a process on a GPU: an outsider, if lease is empty.
func (l *lab) compute(gpu int, lease string, memory float64) {
	l.gpu(gpu).Processes = append(l.gpu(gpu).Processes, sampler.Process{
		PID: 77, User: "carol", Command: "python", Kind: sampler.Compute, Memory: sampler.Known(memory),
		Lease: lease, Started: l.Now.Add(-time.Hour),
	})
	l.sample()
}

func (l *lab) reserve(user string, gpus ...int) {
	l.Reserved["for "+user] = true
	l.Snapshot.Leases = append(l.Snapshot.Leases, sampler.Lease{
		ID: "for " + user, User: sampler.Text(user), GPUs: gpus, Since: l.Now, Expires: new(l.Now.Add(time.Hour)),
	})
	l.sample()
}

func (l *lab) add(r placement.Request) {
	r.ID = int64(len(l.requests) + 1)
	if r.Submitted.IsZero() {
		r.Submitted = l.Now
	}
	l.requests[r.ID] = r
	l.queue.Add(&r)
}

// submit queues jobs, whose ids count from 1.
func (l *lab) submit(user string, n need, copies int) {
	for range copies {
		l.add(placement.Request{User: user, Need: n})
	}
}

// start carries out a plan.
func (l *lab) start() []placement.Grant {
	grants := l.queue.Plan(l.Host)
	for _, g := range grants {
		r := l.requests[g.ID]
		for i := range l.Snapshot.Leases {
			if lease := &l.Snapshot.Leases[i]; l.Reserved[lease.ID] && string(lease.User) == r.User {
				lease.GPUs = slices.DeleteFunc(lease.GPUs, func(gpu int) bool { return slices.Contains(g.GPUs, gpu) })
			}
		}
		lease := sampler.Lease{
			ID: fmt.Sprint(g.ID), User: sampler.Text(r.User), GPUs: g.GPUs, Job: &g.ID, Since: l.Now,
			Shared: r.Need.Share, Memory: r.Need.Memory, Preemptible: r.Need.Preemptible,
		}
		if r.Need.Time > 0 {
			lease.Expires = new(l.Now.Add(r.Need.Time))
		}
		l.Snapshot.Leases = append(l.Snapshot.Leases, lease)
		l.GroupRunning[r.Group]++
		l.queue.Remove(g.ID)
	}
	l.sample()
	return grants
}

func (l *lab) end(ids ...int64) {
	for _, id := range ids {
		l.GroupRunning[l.requests[id].Group]--
		l.dropLease(fmt.Sprint(id))
	}
}

func (l *lab) dropLease(id string) {
	l.Snapshot.Leases = slices.DeleteFunc(l.Snapshot.Leases, func(lease sampler.Lease) bool { return lease.ID == id })
	for i := range l.Snapshot.GPUs {
		l.gpu(i).Processes = slices.DeleteFunc(l.gpu(i).Processes, func(p sampler.Process) bool { return p.Lease == id })
	}
	l.sample()
}

// starts carries out a plan, and wants it to read as "job:gpus job:gpus".
func (l *lab) starts(t *testing.T, want string) {
	t.Helper()
	var got []string
	for _, g := range l.start() {
		got = append(got, fmt.Sprintf("%d:%s", g.ID, text.Indices(g.GPUs)))
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("started %q, want %q", got, want)
	}
}

func (l *lab) waits(t *testing.T, id int64, want string) {
	t.Helper()
	if got := l.queue.Explain(l.Host).Reason(id); got != want {
		t.Errorf("job %d waits because %q, want %q", id, got, want)
	}
}

// quotaOf gives each user a quota of their own, or with zero none.
func quotaOf(gpus int) func(string) model.UserLimits {
	return func(user string) (l model.UserLimits) {
		if gpus > 0 {
			l.Quotas = []model.Quota{{Key: "queue.max_gpus_per_user", Holder: user, Users: []string{user}, Max: gpus}}
		}
		return l
	}
}
