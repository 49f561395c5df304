package jobs

import (
	"reflect"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Edit gives a job other terms and another command. It keeps its id and its age. The
// terms that a sweep has as a whole change for all of it, and may name only older jobs.
func (k *Book) Edit(id int64, own model.OwnTerms, command model.Command) {
	j := k.byID[id]
	b := j.batch
	k.unindex(j)
	if j.State.Waiting() && !own.Begin.Equal(j.copy().Of.Begin) {
		j.NotBefore = own.Begin
	}
	submission := b.Submission
	if submission.Terms = b.InSweep(&own.Terms); !b.sweep() {
		submission.Terms, submission.Offer = own.Terms, own.Offer
	}
	if !reflect.DeepEqual(submission, b.Submission) {
		k.unlink(b)
		b.Submission = submission
		k.link(b)
		k.saveBatch(b)
	}
	if j.Command, j.Own = command, &own; reflect.DeepEqual(own, model.OwnTerms{Terms: b.Terms, Offer: b.Offer}) {
		j.Own = nil
	}
	k.index(j)
	k.save(j)
}

// unlink undoes link.
func (k *Book) unlink(b *batch) {
	for _, id := range b.parents() {
		if parent := k.byID[id]; parent != nil {
			parent.dependants = slices.DeleteFunc(parent.dependants, func(other *batch) bool { return other == b })
		}
	}
	b.unmet, b.failed = 0, 0
}

// OthersWait reports whether a job of this one's sweep waits that is not among some
// ids, which are in order.
func (k *Book) OthersWait(id int64, among []int64) bool {
	return slices.ContainsFunc(k.byID[id].batch.jobs, func(j *entry) bool {
		_, named := slices.BinarySearch(among, j.ID)
		return !named && j.State.Waiting()
	})
}
