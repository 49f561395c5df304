package actions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/bookings"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/rules"
)

// readerOf returns the user who alone gets a message, if that is known.
func (r *Rules) readerOf(n *config.Notify, via string, e *event.Event) (user string) {
	switch {
	case slices.Equal(n.To, []string{config.Owner}):
		user = e.User
	case slices.Equal(n.To, []string{config.Intruder}) && len(pids(e.Processes)) == 1:
		user = e.Processes[0].User
	}
	if _, known := r.cfg.Address(via, user); !known {
		return ""
	}
	return user
}

// draft words part of a firing, with what came of its reservations.
func (r *Rules) draft(f *firing, part rules.Change, reader string) draft.Draft {
	if part.Causes != nil {
		d := r.draftReaction(part, reader)
		d.Event, d.Origin = part.Event, "Rule: "+f.rule.Name
		f.notifyOfReservations(&d, false)
		return d
	}
	if f.alert != nil {
		reader = f.alert.User.Name
	}
	e, news := part.Event, part.News(reader)
	d := r.sender.Draft(e, reader)
	d.Say(news.Headline)
	holds := e.Type != event.RuleResolved
	switch booking, isBooking := bookings.OfLease(e.Lease); {
	case news.Free:
		d.OfferFreeGPUs(max(f.rule.MinGPUs, 1))
	case news.Unused && f.rule.Each == rules.Lease && isBooking:
		d.Suggest("If the booking is not needed", "book --cancel %d", booking)
	case news.Unused && f.rule.Each == rules.Lease && e.Job != 0:
		d.Suggest("If the job is not needed", "cancel %d", e.Job)
	case news.Unused && f.rule.Each == rules.Lease:
		d.Suggest("If you are done", "release --gpu-ids %s", text.Indices(e.GPUs))
	case news.Unused && f.rule.Each == rules.Process:
		d.Next = []string{"If you are done: kill " + strings.Join(pids(e.Processes), " ")}
	case holds:
		d.Details = append(d.Details, fmt.Sprintf("This has been true since %s: %s", d.Clock(e.Since), strings.Join(strings.Fields(f.rule.When), " ")))
		d.Suggest("To see how it is now", "status")
	case len(e.Cards) == 0: // the readings of what has gone are stale
		d.Processes = nil
	}
	f.notifyOfReservations(&d, news.Free)
	if f.alert != nil {
		d.Origin = f.alert.Origin()
	}
	return d
}

// draftReaction words the one event that a rule has reacted to, or lists several.
func (r *Rules) draftReaction(part rules.Change, reader string) draft.Draft {
	d := r.sender.Draft(part.Causes[0], reader)
	if len(part.Causes) == 1 {
		return d
	}
	count, _, _ := strings.Cut(part.Event.Message, ":") // it includes those that a cooldown did not keep
	list := draft.Draft{Reader: reader, News: fmt.Sprintf("%s (first of %s)", d.News, count)}
	for _, cause := range part.Causes {
		list.Details = append(list.Details, cause.Time.Local().Format("15:04 ")+cause.Message)
	}
	list.Details = draft.Limit(list.Details)
	list.Suggest("To see all events", "events")
	return list
}

func pids(processes []event.Process) (list []string) {
	for _, p := range processes {
		if pid := fmt.Sprint(p.PID); !slices.Contains(list, pid) {
			list = append(list, pid)
		}
	}
	return list
}

// message lays out a draft, or fills in the action's templates. The draft's facts follow those.
func (r *Rules) message(n *config.Notify, d draft.Draft) notify.Message {
	m := messages.Compose(d)
	if n.Subject == "" && n.Text == "" {
		return m
	}
	standard := messages.Compose(d.Restated())
	own, err := n.Apply(standard)
	if err != nil {
		r.out.Logf("rule %s: its template failed, so the default wording was sent: %v", d.Event.Rule, err)
	}
	if own.Subject != standard.Subject {
		m.Subject, m.SubjectRepeats = own.Subject, false
	}
	if own.Text != standard.Text {
		body := strings.TrimRight(own.Text, "\n")
		m.Text, m.Brief = body+d.Postscript(), strings.Replace(body, standard.Text, d.Event.Message, 1)+d.Postscript()
	}
	return m
}
