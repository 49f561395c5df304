package jobs

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

// What touches many jobs is done in parts, each with a commit of its own, so that
// other users are served in between.
const (
	// partBytes is about how much a part writes, and recordBytes the size of a job's
	// record without its command.
	partBytes, recordBytes = 400 << 10, 200
	partJobs               = partBytes / recordBytes
	partPause              = time.Millisecond
)

// A backlog is the work that is left for later parts.
type backlog struct {
	// unsaved are the submissions that are being written.
	unsaved []*submitted
	// arriving are the later jobs of long sweeps, which are accepted and not ready yet.
	arriving []*entry
	// outdated are the jobs whose records are yet to be written, or deleted.
	outdated []int64
	// behind are the submissions whose jobs have yet to follow a parent's outcome.
	behind []*batch
	// followed counts the jobs that have done so since the last commit.
	followed int
	nextPart time.Time
}

// Behind reports whether jobs are yet to be cancelled or revived with one that they wait for.
func (k *Book) Behind() bool { return len(k.behind) > 0 }

func (k *Book) planPart() {
	if len(k.unsaved)+len(k.arriving)+len(k.outdated)+len(k.behind) > 0 {
		k.nextPart = effect.Earliest(k.nextPart, k.out.Now().Add(partPause))
	}
}

func (k *Book) doPart() {
	k.nextPart = time.Time{} // until this is committed
	k.out.Commit()
	n := min(len(k.arriving), 5*partJobs) // they write nothing
	for _, j := range k.arriving[:n] {
		j.arriving, k.changed = false, append(k.changed, j.ID)
	}
	k.arriving = k.arriving[n:]
	if i := slices.IndexFunc(k.unsaved, func(s *submitted) bool { return !s.written() }); i >= 0 {
		k.writePart(k.unsaved[i])
	}
	k.saveOutdated()
	for len(k.behind) > 0 && k.followed < partJobs {
		b := k.behind[0]
		k.behind, b.behind = k.behind[1:], false
		k.follow(b)
	}
}

// arriveLater leaves all but the first of a sweep's jobs for later parts.
func (k *Book) arriveLater(jobs []*entry) {
	for _, j := range jobs[min(len(jobs), partJobs):] {
		j.arriving, k.arriving = true, append(k.arriving, j)
	}
}

// discard has the records of jobs deleted whose submission has none.
func (k *Book) discard(jobs []*entry) {
	for _, j := range jobs {
		k.outdated = append(k.outdated, j.ID)
	}
}

func (k *Book) saveOutdated() {
	n := min(len(k.outdated), partJobs)
	for _, id := range k.outdated[:n] {
		if j := k.byID[id]; j != nil {
			k.save(j)
		} else {
			jobTable.Delete(k.out, effect.Number(id))
		}
	}
	k.outdated = k.outdated[n:]
}
