// Package bidding is a watcher's part in a fleet, as three small state machines.
//
// An Owner posts offers of its jobs, and assigns each attempt to one bid. A Bidder
// bids while its host has room. Guests reports on the attempts that it has won.
//
// An assignment is committed before it is sent, and is taken only as the answer to
// a bid that is still open, which is committed in turn. So a host that knows nothing
// of a bid never ran its attempt and never will, and only on that word does the owner
// assign again. Nothing depends on what Redis remembers.
package bidding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const (
	// CallTimeout bounds a call to another watcher on the way to a job's start.
	CallTimeout = 2 * time.Second
	// maxKinds is how many kinds of job a watcher posts at once.
	maxKinds = 256
	// maxListed is how many jobs of a kind are listed. A host that can use more
	// hears of them with each one that it wins.
	maxListed = 16
)

// An Allowance tells how many more jobs of a kind the limits let start, and if none,
// why. maxRunning is that of their sweep, or zero.
type Allowance func(kind *model.JobKind, maxRunning int) (count int, why string)

// An Owner offers this watcher's jobs to other hosts.
type Owner struct {
	out       *effect.Buffer
	book      *jobs.Book
	host      string
	allowance Allowance

	lines  map[string]*line // by the key of their kind
	lineOf map[int64]*line
	// posted is the fewest jobs of each posted kind that a host may believe in.
	posted map[string]int
	// changed is set if a job has moved since the lines were compared with the
	// posting, and outdated if one has since that was made.
	changed, outdated bool
	serial            model.Serial
	skew              time.Duration
	inquiries         map[string]*inquiry // by token
}

// A line is the ready jobs of one kind, oldest first.
type line struct {
	model.JobKind
	key        string
	maxRunning int
	jobs       []int64
}

// LoadOwner returns one that asks after the jobs that are running elsewhere.
func LoadOwner(out *effect.Buffer, book *jobs.Book, host string, allowance Allowance, stored effect.Stored) (*Owner, error) {
	o := &Owner{
		out: out, book: book, host: host, allowance: allowance, serial: model.Serial{Run: out.NewID()},
		lines: map[string]*line{}, lineOf: map[int64]*line{}, inquiries: map[string]*inquiry{},
	}
	err := cancelTable.Each(stored, func(q model.OpenInquiry) { o.inquiries[q.Token] = &inquiry{OpenInquiry: q} })
	for j := range book.Running() {
		if j.Away != nil {
			o.AskAfter(j.ID, *j.Away, j.Cancelling)
		}
	}
	return o, err
}

// KindOf returns that of a job which other hosts may run.
func KindOf(j *jobs.Job) model.JobKind {
	kind := model.JobKind{Offer: *j.Of.Offer, User: j.Of.User, Need: j.Of.Need, Program: j.Of.Program(&j.Command), Features: j.Of.Features()}
	kind.NotHere = ""
	if j.Of.MaxRunning > 0 {
		kind.Sweep = j.Of.ID
	}
	return kind
}

// Update puts a job among those that other hosts may have, or takes it out.
func (o *Owner) Update(j *jobs.Job) {
	if j.Of.Offer == nil {
		return
	}
	o.changed, o.outdated = true, true
	l := o.lineOf[j.ID]
	if j.Ready == (l != nil) {
		return
	}
	if j.Ready {
		kind := KindOf(j)
		key := kind.Key()
		l = cmp.Or(o.lines[key], &line{JobKind: kind, key: key})
		l.maxRunning = j.Of.MaxRunning
	}
	i, _ := slices.BinarySearch(l.jobs, j.ID)
	delete(o.lineOf, j.ID)
	switch {
	case j.Ready:
		l.jobs, o.lines[l.key], o.lineOf[j.ID] = slices.Insert(l.jobs, i, j.ID), l, l
	case len(l.jobs) == 1:
		delete(o.lines, l.key)
	case i == 0:
		l.jobs = l.jobs[1:] // the usual case, at no cost however long the line
	default:
		l.jobs = slices.Delete(l.jobs, i, i+1)
	}
}

// HasJobs reports whether any that other hosts may run is ready.
func (o *Owner) HasJobs() bool { return len(o.lines) > 0 }

// Withheld says why a job that is ready is offered to no host, if it is not.
func (o *Owner) Withheld(id int64) (why string) {
	if l := o.lineOf[id]; l != nil {
		_, why = o.allowance(&l.JobKind, l.maxRunning)
	}
	return why
}

// ready lists the first jobs of a line that may start. The line may be nil.
func (o *Owner) ready(l *line) (submitted []model.FleetTime) {
	if l == nil {
		return nil
	}
	count, _ := o.allowance(&l.JobKind, l.maxRunning)
	for _, id := range l.jobs[:min(count, len(l.jobs), maxListed)] {
		j, _ := o.book.Get(id)
		submitted = append(submitted, model.FleetTimeOf(j.Of.Submitted, o.skew))
	}
	return submitted
}

// Award answers a bid, and returns the submission of the job that it has won, if
// any. A job that is startingHere is the last to be given away.
func (o *Owner) Award(to model.Assignment, bid model.Bid, startingHere func(id int64) bool) (award model.Award, submission int64) {
	key := bid.Kind.Key()
	if l := o.lines[key]; len(o.ready(l)) > 0 {
		id := l.jobs[max(0, slices.IndexFunc(l.jobs, func(id int64) bool { return !startingHere(id) }))]
		o.book.Assign(id, to, &bid)
		j, _ := o.book.Get(id)
		o.Update(&j)
		// A short job reports its end before this is due, and costs no inquiry.
		o.AskAfter(id, to, false)
		o.inquiries[to.Token].due = o.out.Now().Add(CallTimeout)
		award, submission = model.Award{Owner: o.host, Job: id, Attempt: j.Attempt, Command: j.Command, Terms: j.Of.ForGuest(), Tail: len(j.Of.Notify) > 0}, j.Of.ID
	}
	award.Left, award.Serial = o.ready(o.lines[key]), o.serial
	// The host knows now how many are left, so any more are news.
	if posted, ok := o.posted[key]; ok {
		o.posted[key], o.changed = min(posted, len(award.Left)), true
	}
	return award, submission
}

// SetSkew takes how far Redis's clock is ahead of this host's.
func (o *Owner) SetSkew(skew time.Duration) { o.skew, o.changed, o.outdated = skew, true, true }

// LimitsChanged has the next Post look at the allowance again.
func (o *Owner) LimitsChanged() { o.changed = true }

// Post publishes what a host with room must know at once: that there is more, or
// nothing. With all, it also publishes that there is less, and looks at the limits again.
func (o *Owner) Post(all bool) {
	if !o.changed && !all {
		return
	}
	byOrder := func(a, b *line) int {
		return cmp.Or(cmp.Compare(b.Need.Priority, a.Need.Priority), cmp.Compare(a.jobs[0], b.jobs[0]))
	}
	var offers []model.ReadyJobs
	// newsFor holds the hosts, or AnyHost, for which there is more than was posted.
	counts, newsFor := map[string]int{}, map[string]bool{}
	for _, l := range slices.SortedFunc(maps.Values(o.lines), byOrder) {
		if len(offers) == maxKinds {
			break
		}
		if ready := o.ready(l); len(ready) > 0 {
			offers = append(offers, model.ReadyJobs{JobKind: l.JobKind, Ready: ready})
			if counts[l.key] = len(ready); len(ready) > o.posted[l.key] {
				newsFor[l.Host] = true
			}
		}
	}
	o.changed = false
	if len(newsFor) > 0 || len(counts) != len(o.posted) || all && o.outdated {
		o.serial.Number++
		o.posted, o.outdated = counts, false
		posting := model.Posting{Serial: o.serial}
		for _, ready := range offers {
			if len(ready.Features) > 0 {
				posting.Featured = append(posting.Featured, ready)
			} else {
				posting.Offers = append(posting.Offers, ready)
			}
		}
		o.out.Do(effect.Post{Posting: posting})
	}
	delete(newsFor, model.AnyHost)
	for _, host := range slices.Sorted(maps.Keys(newsFor)) {
		o.out.Do(effect.Invite{Host: host})
	}
}
