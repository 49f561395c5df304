package watcher

import (
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
)

// A bid says that its sender holds GPUs for one job of an offer.
type bid struct {
	Offer offer  `json:"offer"`
	Token string `json:"token"`
	GPUs  []int  `json:"gpus"`
}

// An assignment answers a bid. If that won nothing, only Serial is set.
type assignment struct {
	Owner   string        `json:"owner"`
	Job     int64         `json:"job"`
	Command model.Command `json:"command"`
	Setting model.Setting `json:"setting"`
	Tail    bool          `json:"tail"`
	// Left is the offer's jobs that could start after it.
	Left []moment `json:"left"`
	// Serial is the latest posting's.
	Serial serial `json:"serial"`
}

// An inquiry asks a host what became of an assignment, and may cancel it.
type inquiry struct {
	Job    int64  `json:"job"`
	Token  string `json:"token"`
	Cancel bool   `json:"cancel"`
}

// A report is a host's word on an assignment.
type report struct {
	Job      int64          `json:"job"`
	Token    string         `json:"token"`
	Fate     fate           `json:"fate"`
	Progress model.Progress `json:"progress,omitzero"`
	Tail     string         `json:"tail,omitempty"`
}

type fate string

const (
	fateOpen  fate = "open"  // the bid still waits for its answer
	fateNever fate = "never" // the attempt did not start there, and cannot now
	fateTaken fate = "taken"
	fateOver  fate = "over"
)

// A doubt is an assignment that the owner must ask after: one that is not known
// to have arrived, or that is to be cancelled.
type doubt struct {
	inquiry
	Watcher string `json:"watcher"`
	// Since is when it was cancelled, if it was.
	Since time.Time `json:"since"`
	due   time.Time
}

// assign runs off the loop.
func (m *member) assign(ctx context.Context, from fleet.Peer, b bid) (assignment, error) {
	w, o, key := m.w, &m.owner, b.Offer.key()
	return durably(ctx, w, func() (assignment, error) {
		l := o.lines[key]
		switch {
		case w.pending.failure != nil || ctx.Err() != nil:
			return assignment{}, unavailablef("%s cannot assign a job now", w.host)
		case len(m.ready(l)) == 0:
			o.believed(key, 0)
			return assignment{Serial: o.serial}, nil
		}
		// One that is about to start here is the last to be given away.
		j := l.jobs[max(0, slices.IndexFunc(l.jobs, func(j *job) bool { r := w.requests[j.ID]; return r == nil || !r.granted }))]
		setting, err := settingTable.Get(w.db, number(j.Submission))
		if err != nil {
			return assignment{}, err
		}
		j.Away = &model.Assignment{Watcher: from.ID, Host: from.Host, Token: b.Token}
		w.begin(j, b.GPUs, from.Host)
		// A short job reports its end before this is due, and costs no inquiry.
		o.doubts[b.Token] = &doubt{inquiry: inquiry{Job: j.ID, Token: b.Token}, Watcher: from.ID, due: time.Now().Add(callDeadline)}
		a := assignment{Owner: w.host, Job: j.ID, Command: j.Command, Setting: setting, Tail: len(j.batch.Notify) > 0}
		a.Left, a.Serial = m.ready(o.lines[key]), o.serial
		o.believed(key, len(a.Left))
		return a, nil
	})
}

// askAfter inquires about a job that was assigned, until its host answers.
func (m *member) askAfter(j *job) {
	if m == nil {
		return
	}
	d := &doubt{inquiry: inquiry{j.ID, j.Away.Token, j.Cancelling}, Watcher: j.Away.Watcher}
	if d.Cancel {
		d.Since = time.Now()
		cancelTable.Put(m.w.change(), d.Token, *d)
	}
	m.owner.doubts[d.Token], m.w.nextChores = d, time.Time{}
}

func (m *member) resolveDoubts(now time.Time) {
	for token, d := range m.owner.doubts {
		if now.Before(d.due) {
			continue
		}
		if d.Cancel && m.w.jobs.active[d.Job] == nil && now.Sub(d.Since) > fleet.ForgetAfter {
			m.dropDoubt(token)
			continue
		}
		d.due = now.Add(callDeadline + choresEvery)
		inquireMethod.send(m, d.Watcher, d.inquiry, func(r report, err error) {
			if err != nil || r.Fate == fateOpen {
				return
			}
			if m.owner.doubts[token] == d {
				m.dropDoubt(token)
			}
			m.apply(d.Watcher, r)
		})
	}
}

func (m *member) dropDoubt(token string) {
	if d := m.owner.doubts[token]; d != nil && d.Cancel {
		cancelTable.Delete(m.w.lazily(), token)
	}
	delete(m.owner.doubts, token)
}

// takeReport runs off the loop.
func (m *member) takeReport(ctx context.Context, from fleet.Peer, r report) (None, error) {
	return durably(ctx, m.w, func() (None, error) {
		m.dropDoubt(r.Token)
		m.apply(from.ID, r)
		return None{}, nil
	})
}

// apply ignores a report about any but the attempt that is running.
func (m *member) apply(from string, r report) {
	j := m.w.jobs.active[r.Job]
	if j == nil || j.Away == nil || j.Away.Token != r.Token || j.Away.Watcher != from {
		return
	}
	switch p := r.Progress; r.Fate {
	case fateNever:
		m.w.unstart(j, nil)
	case fateOver:
		// Of the other host's clock, only the length of the run is of use here.
		if !p.Started.IsZero() {
			j.Ended, j.GPUs = earliest(j.Started.Add(p.Ended.Sub(p.Started)), time.Now()), p.GPUs
		}
		j.ExitCode, j.PeakMemory, j.tail = p.ExitCode, p.PeakMemory, r.Tail
		m.w.conclude(j, p.State, p.Reason)
	}
}

// A logInquiry asks a host for a guest's output.
type logInquiry struct {
	Token  string `json:"token"`
	Offset int64  `json:"offset"`
}

// readLog runs off the loop.
func (m *member) readLog(ctx context.Context, away model.Assignment, offset int64) ([]byte, error) {
	if m == nil {
		return nil, errNoFleet
	}
	ctx, cancel := context.WithTimeout(ctx, forwardDeadline/2)
	defer cancel()
	return logMethod.call(ctx, m, away.Watcher, away.Host, logInquiry{away.Token, offset})
}
