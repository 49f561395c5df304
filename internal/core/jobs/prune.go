package jobs

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

// Prune forgets jobs that ended more than keep ago, with their folders, and returns
// their ids. A sweep goes as a whole, and a job stays while one waits for it.
func (k *Book) Prune(keep time.Duration) (forgotten []int64) {
	needed := func(j *entry) bool {
		j.dependants = slices.DeleteFunc(j.dependants, func(b *batch) bool { return b.forgotten })
		return !j.over() || k.out.Now().Sub(j.Ended) < keep || len(j.dependants) > 0
	}
	for _, b := range slices.Backward(k.batches) {
		if b.open > 0 || b.Origin != nil && !b.Origin.Reported || slices.ContainsFunc(b.jobs, needed) {
			continue
		}
		b.forgotten = true
		k.eraseBatch(b)
		k.discard(b.jobs)
		for _, j := range b.jobs {
			k.unindex(j)
			delete(k.byID, j.ID)
			forgotten = append(forgotten, j.ID)
		}
	}
	if len(forgotten) > 0 {
		k.batches = slices.DeleteFunc(k.batches, func(b *batch) bool { return b.forgotten })
		k.saveOutdated()
		// Not after the commit: on a full disk, this is what makes room for it.
		k.out.Do(effect.RemoveFolders{Jobs: forgotten})
	}
	return forgotten
}
