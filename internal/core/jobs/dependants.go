package jobs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// An outcome is what a job means to those that wait for it.
type outcome uint8

const (
	open outcome = iota
	succeeded
	failed
)

func (j *entry) presentOutcome() outcome {
	switch {
	case j.State == model.Succeeded:
		return succeeded
	case j.over():
		return failed
	}
	return open
}

// parents names each job once, also if it is in both lists.
func (b *batch) parents() []int64 {
	return slices.Concat(b.After, slices.DeleteFunc(slices.Clone(b.AfterAny), b.needsSuccess))
}

func (b *batch) needsSuccess(parent int64) bool {
	_, found := slices.BinarySearch(b.After, parent)
	return found
}

// takes returns what a parent's outcome means to b. For --after-any, any end will do.
func (b *batch) takes(parent int64, o outcome) outcome {
	if _, anyEnd := slices.BinarySearch(b.AfterAny, parent); anyEnd && o == failed && !b.needsSuccess(parent) {
		return succeeded
	}
	return o
}

func (b *batch) countParent(o outcome, by int) {
	if o != succeeded {
		b.unmet += by
	}
	if o == failed {
		b.failed += by
	}
}

// passOn tells the submissions that wait for a job of its new outcome. It visits
// their jobs only when the first parent fails, or the last one recovers or succeeds.
func (k *Book) passOn(parent *entry) {
	before := parent.outcome
	parent.outcome = parent.presentOutcome()
	for _, b := range parent.dependants {
		b.countParent(b.takes(parent.ID, before), -1)
		b.countParent(b.takes(parent.ID, parent.outcome), +1)
	}
	for _, b := range parent.dependants {
		switch was, is := b.takes(parent.ID, before), b.takes(parent.ID, parent.outcome); {
		case b.forgotten:
		case is == failed && b.open > 0, was == failed && b.failed == 0:
			k.follow(b)
		case b.unmet == 0, b.unmet == 1 && was == succeeded:
			for _, j := range b.jobs {
				k.changed = append(k.changed, j.ID)
			}
		}
	}
}

// follow cancels the jobs that wait for a parent in vain, or with no such parent
// revives those that were. It leaves what does not fit in this part for the next.
func (k *Book) follow(b *batch) {
	if b.behind || b.forgotten {
		return
	}
	var reason string
	if b.failed > 0 {
		reason = fmt.Sprintf("job %d, which it waited for, did not succeed", k.firstParent(b, failed).ID)
	}
	for _, j := range b.jobs {
		switch orphan := b.failed > 0; {
		case orphan && !j.State.Waiting(), !orphan && !j.Orphaned:
		case k.followed >= partJobs:
			k.behind, b.behind = append(k.behind, b), true
			return
		case orphan:
			k.followed, j.Orphaned = k.followed+1, true
			k.conclude(j, model.Cancelled, reason)
		default:
			k.followed++
			k.requeue(j)
		}
	}
}

// orphanIfFailed covers a parent that failed while the submission was being committed,
// and a crash between two parts.
func (k *Book) orphanIfFailed(b *batch) {
	if b.failed > 0 && b.open > 0 {
		k.follow(b)
	}
}

// firstParent returns the first with one of these outcomes. There must be one.
func (k *Book) firstParent(b *batch, outcomes ...outcome) *entry {
	parents := b.parents()
	return k.byID[parents[slices.IndexFunc(parents, func(id int64) bool {
		return k.byID[id] != nil && slices.Contains(outcomes, b.takes(id, k.byID[id].outcome))
	})]]
}

// WaitsFor names the jobs that one still waits for, if there are any.
func (k *Book) WaitsFor(id int64) string {
	b := k.byID[id].batch
	if b.unmet == 0 {
		return ""
	}
	first := k.firstParent(b, open, failed).ID
	if b.unmet == 1 {
		return fmt.Sprintf("waits for job %d", first)
	}
	return fmt.Sprintf("waits for job %d and %d more", first, b.unmet-1)
}

// OpenParents returns the jobs that one still waits for.
func (k *Book) OpenParents(id int64) []int64 {
	b := k.byID[id].batch
	if b.unmet == 0 {
		return nil
	}
	return slices.DeleteFunc(b.parents(), func(parent int64) bool { return k.byID[parent] == nil || k.byID[parent].outcome != open })
}

// NotReady returns the first n queued jobs that wait for another job or for their time.
func (k *Book) NotReady(n int) (jobs []Job) {
	ids := slices.Collect(maps.Keys(k.delayed))
	for _, b := range k.batches {
		for i := 0; b.unmet > 0 && b.open > 0 && i < min(n, len(b.jobs)); i++ {
			ids = append(ids, b.jobs[i].ID)
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if j := k.byID[id]; j.State == model.Queued && len(jobs) < n {
			jobs = append(jobs, j.copy())
		}
	}
	return jobs
}
