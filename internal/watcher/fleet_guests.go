package watcher

import (
	"context"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
)

// guests are other watchers' attempts, which run here as jobs of this one.
type guests struct {
	byToken map[string]*job
	// untold holds those that are over while their owner may not know, and whether
	// a report is on its way.
	untold map[*job]bool
}

func newGuests() guests { return guests{map[string]*job{}, map[*job]bool{}} }

func (m *member) resumeGuests() {
	for _, b := range m.w.jobs.batches {
		if b.Origin == nil {
			continue
		}
		j := b.jobs[0]
		m.guests.byToken[b.Origin.Token] = j
		if j.over() && !b.Origin.Told {
			m.guests.untold[j] = false
		}
	}
}

// host takes an assignment as a guest, and starts it on the draft that was bid.
func (m *member) host(t *want, l *lease, a assignment, account *runner.Account) {
	w := m.w
	a.Setting.MaxOpenFiles = 0 // what the user may have on another host says nothing about this one
	if account != nil {
		a.Setting.GID, a.Setting.Groups = account.GID, account.Groups
	}
	s := model.Submission{
		User: t.User, Submitted: time.Now(), Terms: model.Terms{Need: t.Need},
		Origin: &model.Origin{Assignment: model.Assignment{Watcher: t.owner, Host: a.Owner, Token: l.ID}, Job: a.Job, Tail: a.Tail},
	}
	jobs := w.enter(w.change(), &s, a.Setting, []model.Command{a.Command})
	j := w.jobs.addBatch(s, jobs).jobs[0]
	m.guests.byToken[l.ID] = j
	if w.launchIn(j, l, a.Setting) != nil {
		w.discard(l)
		w.then(func() { w.admit(j) }) // it is this host's by now, and waits like any other
	}
}

func (m *member) guestEnded(j *job) {
	if m != nil && j.batch.Origin != nil {
		m.w.then(func() { m.report(j) })
	}
}

func (m *member) reportGuests() {
	for j, underWay := range m.guests.untold {
		if !underWay {
			m.report(j)
		}
	}
}

func (m *member) report(j *job) {
	b := j.batch
	m.guests.untold[j] = true
	reportMethod.send(m, b.Origin.Watcher, reportOn(j), func(_ None, err error) {
		m.guests.untold[j] = false
		if err == nil {
			delete(m.guests.untold, j)
			b.Origin.Told, j.tail = true, ""
			submissionTable.Put(m.w.lazily(), number(b.ID), b.Submission)
		}
	})
}

func reportOn(j *job) report {
	r := report{Job: j.batch.Origin.Job, Token: j.batch.Origin.Token, Fate: fateTaken}
	if j.over() {
		r.Fate, r.Progress, r.Tail = fateOver, j.Progress, j.tail
	}
	return r
}

func (m *member) forgetGuest(b *batch) {
	if m != nil && b.Origin != nil {
		delete(m.guests.byToken, b.Origin.Token)
	}
}

// guest returns an owner's attempt, or nil.
func (m *member) guest(owner fleet.Peer, token string) *job {
	if j := m.guests.byToken[token]; j != nil && j.batch.Origin.Watcher == owner.ID {
		return j
	}
	return nil
}

// The methods below run off the loop.

func (m *member) answerInquiry(ctx context.Context, from fleet.Peer, q inquiry) (report, error) {
	return durably(ctx, m.w, func() (report, error) {
		j := m.guest(from, q.Token)
		switch {
		case j == nil && m.bidder.open[q.Token]:
			return report{Job: q.Job, Token: q.Token, Fate: fateOpen}, nil
		case j == nil:
			return report{Job: q.Job, Token: q.Token, Fate: fateNever}, nil
		case q.Cancel:
			_ = m.w.cancel(j, false) // refused only if it is over
		}
		return reportOn(j), nil
	})
}

func (m *member) readGuestLog(ctx context.Context, from fleet.Peer, q logInquiry) ([]byte, error) {
	source, err := durably(ctx, m.w, func() (*logSource, error) {
		j := m.guest(from, q.Token)
		if j == nil {
			return nil, nil // it has yet to arrive, or has been pruned
		}
		source, err := m.w.logSource(j)
		return &source, err
	})
	if source == nil || err != nil {
		return nil, err
	}
	return source.read(q.Offset)
}
