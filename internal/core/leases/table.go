// Package leases owns who holds which GPUs and until when, each user's recent use,
// and the stops that are in progress.
//
// A lease begins as a draft, which stands in the way of other grants but is neither
// stored nor shown. It is confirmed once it has its locks, every guard's consent
// and a supervisor. It is committed with that supervisor's identity before the
// supervisor has an order. So after any crash the record names the one process that
// could have begun the work.
package leases

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const leaseTable = effect.Table[model.Lease]("leases") // by id

// A Table holds this watcher's leases.
type Table struct {
	out *effect.Buffer
	// grace is the time from TERM to KILL.
	grace time.Duration

	byID map[string]*entry
	// byAge has the oldest first.
	byAge   []*entry
	left    []Departure
	changed bool

	usage      placement.Usage
	usageSaved time.Time
	stops      map[string]model.Stop
	runs       map[int64]model.EndedRun
}

// A Lease is a copy of what the Table knows of one.
type Lease struct {
	model.Lease
	Draft bool
	// Unstarted is set from a job's start until that is committed.
	Unstarted bool
}

type entry struct {
	Lease
	// charged is how far its time has been added to its user's use.
	charged time.Time
	// replacing counts the supervisors that are being readied for a hold.
	replacing int
	// holderGone is set once the holder of a run has been ended at its time limit.
	holderGone bool
	// endingStrays is set once the processes of a lost job are being ended.
	endingStrays bool
}

// A Departure is a lease's leaving of some GPUs.
type Departure struct {
	Lease string
	UUIDs []string
}

// Load returns the stored leases, and goes on with the stored stops. Resume must
// follow for each lease.
func Load(out *effect.Buffer, stored effect.Stored, grace time.Duration) (*Table, error) {
	t := &Table{out: out, grace: grace, byID: map[string]*entry{}, stops: map[string]model.Stop{}, runs: map[int64]model.EndedRun{}, changed: true}
	usage, err := usageTable.Get(stored, effect.Only)
	t.usage = usage
	err = errors.Join(err,
		leaseTable.Each(stored, func(l model.Lease) { t.add(&entry{Lease: Lease{Lease: l}, charged: out.Now()}) }),
		stopTable.Each(stored, t.beginStop),
		runTable.Each(stored, func(r model.EndedRun) { t.runs[r.ID] = r }),
	)
	slices.SortStableFunc(t.byAge, func(a, b *entry) int { return a.Since.Compare(b.Since) })
	return t, err
}

// SetGrace sets the time from TERM to KILL.
func (t *Table) SetGrace(grace time.Duration) { t.grace = grace }

// Resume takes up a lease that an earlier watcher granted. attempt is its job's,
// and boot the id of the running boot.
func (t *Table) Resume(id string, attempt effect.Attempt, boot string) {
	l := t.byID[id]
	t.out.Do(effect.Resume{Lease: l.Lease.Lease, Attempt: attempt})
	switch {
	case l.Job != 0:
	case l.Supervisor.Boot != boot:
		t.EndHold(id, event.LeaseReaped, "the host has rebooted")
	default:
		t.watchHolder(l)
	}
}

func (t *Table) add(l *entry) { t.byID[l.ID], t.byAge = l, append(t.byAge, l) }

func (t *Table) save(l *entry) {
	leaseTable.Put(t.out, l.ID, l.Lease.Lease)
	t.changed = true
}

// Get returns a lease or a draft, if there is one with this id.
func (t *Table) Get(id string) (Lease, bool) {
	if l := t.byID[id]; l != nil {
		return l.Lease, true
	}
	return Lease{}, false
}

// All yields the leases and drafts, oldest first. They may be ended meanwhile.
func (t *Table) All() iter.Seq[Lease] {
	return func(yield func(Lease) bool) {
		for _, l := range t.byAge {
			if t.byID[l.ID] == l && !yield(l.Lease) {
				return
			}
		}
	}
}

// Where returns the confirmed leases that match, oldest first.
func (t *Table) Where(match func(*Lease) bool) (found []Lease) {
	for _, l := range t.byAge {
		if !l.Draft && match(&l.Lease) {
			found = append(found, l.Lease)
		}
	}
	return found
}

// Drafts counts those that are neither confirmed nor discarded yet.
func (t *Table) Drafts() (count int) {
	for _, l := range t.byAge {
		if l.Draft {
			count++
		}
	}
	return count
}

// Holds reports whether a lease or a draft has this GPU.
func (t *Table) Holds(uuid string) bool {
	return slices.ContainsFunc(t.byAge, func(l *entry) bool { return slices.Contains(l.UUIDs, uuid) })
}

// TakeDepartures returns those since the last call.
func (t *Table) TakeDepartures() []Departure { return effect.Take(&t.left) }

// TakeChanged reports whether a lease has changed or a draft has gone since the last call.
func (t *Table) TakeChanged() bool {
	changed := t.changed
	t.changed = false
	return changed
}

// Draft adds one. It also returns its user's reservations of its GPUs, whose locks it
// is to take over.
func (t *Table) Draft(l model.Lease) (draft model.Lease, from []string) {
	if l.ID == "" {
		l.ID = t.out.NewID()
	}
	l.Since = t.out.Now()
	for _, r := range t.reservationsOf(&l) {
		from, l.Shared = append(from, r.ID), false // a lock is never converted
	}
	t.add(&entry{Lease: Lease{Lease: l, Draft: true}})
	return l, from
}

func (t *Table) reservationsOf(l *model.Lease) []Lease {
	return t.Where(func(r *Lease) bool {
		return r.Reserved && r.User.Name == l.User.Name && slices.ContainsFunc(r.UUIDs, func(uuid string) bool { return slices.Contains(l.UUIDs, uuid) })
	})
}

// Ready gives a draft its supervisor, and its user's uid.
func (t *Table) Ready(id string, supervisor model.Process, uid int) {
	l := t.byID[id]
	l.Supervisor, l.User.UID = supervisor, uid
}

// Discard drops a draft.
func (t *Table) Discard(id string) {
	l := t.byID[id]
	delete(t.byID, id)
	// A new list, for All may be going through the old one.
	t.byAge = slices.DeleteFunc(slices.Clone(t.byAge), func(other *entry) bool { return other == l })
	t.changed = true
	t.out.Do(effect.Release{Lease: id})
}

// ConfirmJob turns a draft into a job's lease, which lasts for limit at most, or with
// zero for as long as the job does.
func (t *Table) ConfirmJob(id string, job int64, note string, limit time.Duration) {
	l := t.byID[id]
	l.Job, l.Note, l.Unstarted = job, note, true
	t.confirm(l, limit)
	t.out.CommitNow()
}

// confirm has a lease take the place of its user's reservations of its GPUs.
func (t *Table) confirm(l *entry, limit time.Duration) {
	for _, r := range t.reservationsOf(&l.Lease.Lease) {
		t.Shrink(r.ID, l.GPUs, "taken up")
	}
	if limit > 0 {
		l.Expires = t.out.Now().Add(limit)
	}
	l.Draft, l.charged = false, l.Since
	t.save(l)
}

// SetEnd moves the end of a job's lease.
func (t *Table) SetEnd(id string, end time.Time) {
	l := t.byID[id]
	l.Renewed, l.Expires = t.out.Now(), end
	t.save(l)
}

// Rename gives a lease another note.
func (t *Table) Rename(id, note string) {
	l := t.byID[id]
	l.Note = note
	t.save(l)
}

// TakeUnstarted returns the leases of jobs that have been confirmed since the last call.
func (t *Table) TakeUnstarted() (unstarted []model.Lease) {
	for _, l := range t.byAge {
		if l.Unstarted {
			l.Unstarted, unstarted = false, append(unstarted, l.Lease.Lease)
		}
	}
	return unstarted
}

// End ends a lease whose processes are gone.
func (t *Table) End(id string) {
	l := t.byID[id]
	t.charge(l)
	t.saveUsage()
	t.keepRun(l)
	t.Discard(id)
	leaseTable.Delete(t.out, id)
	t.left = append(t.left, Departure{id, l.UUIDs})
}

// Reindex follows GPUs that the driver has numbered anew.
func (t *Table) Reindex(gpus []sampler.GPU) {
	for _, l := range t.byAge {
		for i := range gpus {
			if k := slices.IndexFunc(l.UUIDs, func(uuid string) bool { return mig.Has(&gpus[i], uuid) }); k >= 0 && l.GPUs[k] != gpus[i].Index {
				l.GPUs = slices.Clone(l.GPUs) // copies share the old list
				l.GPUs[k] = gpus[i].Index
			}
		}
	}
}

// NoteIntruder remembers that a process on a lease's GPUs has been reported.
func (t *Table) NoteIntruder(id string, pid int) {
	l := t.byID[id]
	l.Beside = append(slices.Clip(l.Beside), pid)
	t.save(l)
}

// NoteStrayed remembers that a lease's job has been reported on another GPU.
func (t *Table) NoteStrayed(id, uuid string) {
	l := t.byID[id]
	l.Strayed = append(slices.Clip(l.Strayed), uuid)
	t.save(l)
}

// Check returns an error if two leases have a GPU that they may not share.
func (t *Table) Check() error {
	first := map[string]*entry{}
	for _, l := range t.byAge {
		for _, uuid := range l.UUIDs {
			other := cmp.Or(first[uuid], l)
			first[uuid] = other
			takesOver := l.Draft && other.Reserved && other.User.Name == l.User.Name
			if other != l && !takesOver && (!l.Shared || !other.Shared) {
				return fmt.Errorf("%s and %s both have %s", other, l, uuid)
			}
		}
	}
	return nil
}
