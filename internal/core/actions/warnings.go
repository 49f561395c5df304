package actions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/rules"
)

func isReap(a config.Action) bool { return a.Reap != nil }

// A loss is what a reap does to the subjects of a message: "your program" is "stopped".
type loss struct {
	what, how string
	count     int
}

// lossOf reports false for a reap that only goes on record.
func lossOf(d *draft.Draft, ofLease, kill bool) (loss, bool) {
	e := &d.Event
	switch count := len(pids(e.Processes)); {
	case !ofLease && e.User == "":
		return loss{text.Count(count, "program"), "stopped", count}, kill
	case !ofLease:
		return loss{text.Whose(e.User, d.Reader) + text.Pick(count, " program", " programs"), "stopped", count}, kill
	case e.Job != 0:
		return loss{fmt.Sprintf("%s job %d", text.Whose(e.User, d.Reader), e.Job), "cancelled", 1}, kill
	case e.User == "":
		return loss{text.GPUsInProse(e.GPUs), "taken back", len(e.GPUs)}, true
	}
	return loss{text.Whose(e.User, d.Reader) + " " + text.GPUsInProse(e.GPUs), "taken back", len(e.GPUs)}, true
}

// warn says what a reap will do, when, and how to prevent it. The count starts when
// the message has arrived, so the reap never comes before the time that it names.
func (f *firing) warn(d *draft.Draft, part rules.Change, reap *config.Reap) {
	ofLease := f.rule.Each == rules.Lease
	l, harms := lossOf(d, ofLease, reap.Kill)
	if !harms {
		d.Facts = append(d.Facts, "Nothing will be stopped.")
		return
	}
	d.Outcome = fmt.Sprintf("%s will be %s at %s", l.what, l.how, d.Clock(d.Event.Time.Add(reap.After)))
	if part.News("").Unused {
		d.Facts = append(d.Facts, "To prevent this, use the "+text.Pick(len(d.Event.GPUs), "GPU", "GPUs")+" before then.")
	} else {
		d.Facts = append(d.Facts, "This will not happen if the rule no longer matches by then.")
	}
	switch {
	case reap.Kill && ofLease && d.Event.Job == 0:
		d.Facts = append(d.Facts, "Programs that run there will be stopped, so save your work.")
	case reap.Kill:
		d.Facts = append(d.Facts, "Work that is not saved will be lost.")
	case len(d.Processes) > 0:
		d.Facts = append(d.Facts, "A GPU is not taken back while a program runs on it.")
	}
}

// An Outcome is what came of a reap.
type Outcome struct {
	// Spared says why it was not carried out, if it was not.
	Spared string
	// Job is that of a lease, and Processes are those of the subject.
	Job       int64
	Processes []event.Process
}

// A followUp tells those who were warned what came of one user's reaps.
type followUp struct {
	Reap
	Outcome
}

// addFollowUp joins those that one message can tell of, such as one process on six GPUs.
func addFollowUp(all []followUp, reap Reap, o Outcome) []followUp {
	i := slices.IndexFunc(all, func(f followUp) bool {
		return f.Rule == reap.Rule && f.User == reap.User && f.Job == o.Job && f.Spared == o.Spared
	})
	if i < 0 {
		return append(all, followUp{reap, o})
	}
	all[i].GPUs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[i].GPUs, reap.GPUs))))
	all[i].Processes = append(all[i].Processes, o.Processes...)
	return all
}

func (r *Rules) followUp(f followUp) {
	e := event.Event{Type: event.ProcessReaped, Rule: f.Rule, User: f.User, GPUs: f.GPUs, Job: f.Job, Lease: f.Lease, Processes: f.Processes}
	if f.OfLease {
		e.Type = event.LeaseReaped
	}
	e = r.out.Complete(e)
	if e.Message = f.word(r.sender.Draft(e, "")).News; e.Message == "" {
		return
	}
	actions := r.byName[f.Rule].Do
	for _, a := range actions[:max(0, slices.IndexFunc(actions, isReap))] {
		if n := a.Notify; n != nil {
			for _, via := range n.Via {
				d := f.word(r.sender.Draft(e, r.readerOf(n, via, &e)))
				r.sender.Send(model.Delivery{Notifier: via, Message: messages.Compose(d), Requested: true}, n.To)
			}
		}
	}
}

// word returns a draft without news if nobody was warned of a loss.
func (f *followUp) word(d draft.Draft) draft.Draft {
	l, harms := lossOf(&d, f.OfLease, f.Kill)
	if !harms {
		return draft.Draft{}
	}
	was := text.Pick(l.count, "was", "were")
	if f.Spared != "" {
		d.News, d.Details = fmt.Sprintf("%s %s not %s", l.what, was, l.how), []string{"Reason: " + f.Spared + "."}
		return d
	}
	d.News, d.Details = fmt.Sprintf("%s %s %s", l.what, was, l.how), []string{"Nothing had changed since the warning."}
	for _, p := range d.Processes {
		if line := fmt.Sprintf("Stopped: %s (PID %d)", cmp.Or(p.Command, "a process"), p.PID); !slices.Contains(d.Details, line) {
			d.Details = append(d.Details, line)
		}
	}
	d.Details, d.Processes = draft.Limit(d.Details), nil
	switch {
	case f.Job != 0:
		d.Suggest("To run it again", "retry %d", f.Job)
	case f.OfLease:
		d.Suggest("When you need a GPU again", "acquire --ttl 1h")
	default:
		d.Suggest("To start again on a free GPU", "run -- COMMAND")
	}
	return d
}
