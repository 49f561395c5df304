package draft

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxNews is the length up to which an event's line is the subject as it is.
const maxNews = 60

// Of words an event for reader, which is a user's name or empty.
func Of(e event.Event, reader string) Draft {
	d := Draft{Event: e, Reader: reader, Cards: e.Cards, Processes: e.Processes}
	line := cmp.Or(e.Message, string(e.Type))
	for _, c := range e.Cards { // a model is too long for a subject, and has a line of its own
		line = strings.Replace(line, fmt.Sprintf("GPU %d (%s)", c.Index, c.Name), text.GPUs([]int{c.Index}), 1)
	}
	if rest, ok := strings.CutPrefix(line, reader+"'s "); ok && reader != "" {
		line = "your " + rest
	}
	if e.Rule != "" {
		d.Origin = "Rule: " + e.Rule
	}
	d.Say(line)
	d.advise(line)
	return d
}

// Say makes a line the news. Of a long one, all after the first clause becomes a detail.
func (d *Draft) Say(line string) {
	d.News, d.Details = line, nil
	if len(line) <= maxNews {
		return
	}
	depth, quoted := 0, false
	for i, r := range line {
		switch rest := line[i:]; {
		case r == '"':
			quoted = !quoted
		case r == '(':
			depth++
		case r == ')':
			depth--
		case depth > 0 || quoted:
		case strings.HasPrefix(rest, ": "):
			d.News, d.Details = line[:i], []string{"Details" + rest}
			return
		case slices.ContainsFunc([]string{"; ", ". "}, func(stop string) bool { return len(rest) > len(stop) && strings.HasPrefix(rest, stop) }):
			d.News, d.Details = line[:i], []string{d.Sentence(rest[len(". "):])}
			return
		}
	}
}

// advise says what can be done about each type of event. line is the event's own, for this reader.
func (d *Draft) advise(line string) {
	switch e := &d.Event; e.Type {
	case event.JobFailed, event.JobLost:
		d.Suggest("To read its log", "logs %d", e.Job)
		d.Suggest("To run it again", "retry %d", e.Job)
	case event.JobTimedOut:
		d.Suggest("To read its log", "logs %d", e.Job)
		d.Suggest("To run it again with more time", "retry %d --time DURATION", e.Job)
	case event.JobSucceeded:
		d.Suggest("To read its log", "logs %d", e.Job)
	case event.JobPaused:
		d.Suggest("To see why", "why %d", e.Job)
	case event.JobEdited:
		d.Suggest("To see it as it is now", "show %d", e.Job)
	case event.JobPreempted:
		d.Next = []string{"It will start again by itself when GPUs are free."}
	case event.JobStrayed:
		d.News = fmt.Sprintf("job %d is on %s, which it was not given", e.Job, text.GPUs(e.GPUs))
		d.Details = []string{"It may get in the way of someone else's work. Its command must not set CUDA_VISIBLE_DEVICES."}
		d.Suggest("To stop it", "cancel %d", e.Job)
	case event.LeaseIntruded:
		d.adviseOnIntruder()
	case event.BookingStarted:
		d.Suggest("To use "+text.Pick(len(e.GPUs), "it", "them"), "run --gpus %d -- COMMAND", len(e.GPUs))
	case event.BookingBlocked:
		if name, why, begun := strings.Cut(line, " has begun, but "); begun {
			d.News, d.Details = name+" does not have all its GPUs yet", []string{d.Sentence("it has begun, but " + why)}
		}
		d.Suggest("To see all bookings", "book --list")
	case event.BookingIntruded:
		d.News = "please make room on " + text.GPUsInProse(e.GPUs)
		d.Details = []string{d.Sentence(strings.TrimSuffix(line, ", but please make room"))}
		if e.Job != 0 {
			d.Suggest("To stop the job", "cancel %d", e.Job)
		}
		d.Suggest("To find another GPU", "status")
	case event.GPULost, event.GPUFaulty:
		d.Details = append(d.Details, "No new job starts on it.")
		d.Suggest("To check this host", "doctor")
	case event.SamplerFailed:
		d.Say(strings.Replace(e.Message, ", and will keep trying", "", 1))
		d.Details = append(d.Details, "gpuwatch keeps trying. Until it can read them, no job starts on a GPU.")
		d.Suggest("To check this host", "doctor")
	case event.StoreFailed:
		d.Suggest("To check this host", "doctor")
	case event.HostLost:
		d.Suggest("To see all hosts", "status --fleet")
	case event.ConfigRejected:
		d.News = "the changed config has a mistake"
		d.Details = []string{d.Sentence(e.Message)}
		d.Suggest("To check it after a fix", "check")
	case event.NotifyFailed:
		d.Suggest("To test a notifier", "check --send NAME")
	case event.NotifyTest:
		d.Suggest("To be told when a GPU is free", "alert --when idle")
	}
}

func (d *Draft) adviseOnIntruder() {
	e := &d.Event
	if len(e.Processes) == 0 { // two watchers have given out one GPU
		d.Suggest("To see who is on it", "status")
		return
	}
	p := e.Processes[0]
	d.News = fmt.Sprintf("%s program is on %s %s", text.Whose(p.User, d.Reader), text.Whose(e.User, d.Reader), text.GPUs(e.GPUs))
	d.Details = []string{"Both may slow down or run out of memory. gpuwatch stops neither."}
	if e.Job != 0 {
		d.Details[0] = fmt.Sprintf("The GPU was given to job %d. %s", e.Job, d.Details[0])
	}
	if d.Reader != "" && d.Reader == e.User && d.Reader != p.User {
		d.Next = []string{fmt.Sprintf("You can ask %s to move it.", cmp.Or(p.User, "an admin"))}
		return
	}
	d.Next = []string{fmt.Sprintf("To stop the program: kill %d", p.PID)}
	d.Suggest("To start it on a free GPU", "run -- COMMAND")
}

// OfferFreeGPUs says how to take count of the event's GPUs, which are free.
func (d *Draft) OfferFreeGPUs(count int) {
	d.Cards = slices.Clone(d.Cards)
	for i := range d.Cards {
		d.Cards[i].Util, d.Cards[i].Temp = nil, nil
	}
	them, flag := text.Pick(count, "it", "them"), "--gpu-ids "+text.Indices(d.Event.GPUs)
	if count < len(d.Event.GPUs) {
		them, flag = text.Pick(count, "one", fmt.Sprint(count, " of them")), fmt.Sprint("--gpus ", count)
	}
	d.Suggest("To run on "+them, "run %s -- COMMAND", flag)
	d.Suggest("To keep "+them+" for an hour", "acquire %s --ttl 1h", flag)
}

// WarnOfEnd words lease.expiring by the clock. ofProcess says that a process holds the lease.
func (d *Draft) WarnOfEnd(end time.Time, ofProcess bool) {
	e := &d.Event
	d.News = fmt.Sprintf("%s time on %s ends at %s", text.Whose(e.User, d.Reader), text.GPUsInProse(e.GPUs), d.Clock(end))
	d.Details, d.Next = []string{"After that, others can be given " + text.Pick(len(e.GPUs), "it.", "them.")}, nil
	purpose := "To get more time"
	if ofProcess {
		d.Details = append(d.Details, "A command that was started with `gpuwatch run --time` is stopped then.")
		purpose = "To get more time after `gpuwatch acquire`"
	}
	d.Suggest(purpose, "renew --gpu-ids %s --ttl 1h", text.Indices(e.GPUs))
}
