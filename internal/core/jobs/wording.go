package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/internal/text/logtail"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// maxNameInSubject keeps a job's name from pushing what became of it off a phone's screen.
	maxNameInSubject = 20
	// maxToRetry is how many jobs a suggested command names.
	maxToRetry = 16
)

// draft words an event for the submitter.
func (k *Book) draft(b *batch, e event.Event) draft.Draft {
	if e.ID == "" {
		e = k.out.Complete(e)
	}
	return k.sender.Draft(e, b.User.Name)
}

// draftEnd adds to a job's last event what is for the submitter's eyes alone.
func (k *Book) draftEnd(j *entry, e event.Event) draft.Draft {
	d := k.draft(j.batch, e)
	if len(j.Name) > maxNameInSubject {
		d.Say(fmt.Sprintf("job %d %s", j.ID, Ending(&j.Job)))
		d.Details = append(d.Details, "Name: "+j.Name)
	}
	if params := j.params(); params != "" {
		d.Facts = append(d.Facts, "Parameters: "+params)
	}
	// A log's last line is only a guess, unless it names an error.
	lines := logtail.Lines(j.tail)
	if cause := j.cause(); cause != "" && cause != j.Reason && (cause != logtail.Last(lines) || cause == logtail.Error(lines)) {
		d.Facts = append(d.Facts, "Cause: "+cause)
	}
	switch {
	case j.Away != nil && len(j.GPUs) > 0:
		d.Details = append(d.Details, fmt.Sprintf("It ran on %s of %s.", text.GPUsInProse(j.GPUs), j.Away.Host))
	case j.Away != nil:
		d.Details = append(d.Details, "It ran on "+j.Away.Host+".")
	default:
		d.Cards = k.sender.Models(j.GPUs)
	}
	if j.PeakMemory > 0 {
		d.Facts = append(d.Facts, "Peak GPU memory: "+units.FormatSize(j.PeakMemory))
	}
	if j.tail != "" {
		d.Log = strings.Split(j.tail, "\n")
	}
	return d
}

// draftPause words the pause of a sweep whose jobs fail at once. last is the latest of them.
func (k *Book) draftPause(last *entry, paused int, e event.Event) draft.Draft {
	b := last.batch
	d := k.draft(b, e)
	d.News = "your sweep is paused, since its jobs fail at once"
	d.Details = []string{fmt.Sprintf("Of %s, %d in a row failed within %s. %s not started.",
		b.span(), maxQuickFailures, units.SpellDuration(quick), text.Count(paused, "job")+text.Pick(paused, " has", " have"))}
	d.Facts, d.Next = b.failures(), nil
	first := b.jobs[slices.IndexFunc(b.jobs, func(j *entry) bool { return j.State == model.Paused })]
	rest := fmt.Sprintf("%d-%d", first.ID, b.jobs[len(b.jobs)-1].ID)
	d.Suggest("To read the last log", "logs %d", last.ID)
	d.Suggest("To go on after a fix", "resume %s", rest)
	d.Suggest("To give up", "cancel %s", rest)
	return d
}

// draftSummary words the end of a sweep.
func (k *Book) draftSummary(b *batch) draft.Draft {
	counts, leftBehind, failed := map[model.State]int{}, 0, b.failedJobs()
	e := event.Event{Type: event.JobSucceeded, Job: b.ID, User: b.User.Name, Since: b.Submitted}
	for _, j := range b.jobs {
		counts[j.State]++
		if j.State != model.Succeeded {
			e.Type = event.JobFailed
		} else if j.Reason != "" && !j.Warned { // such a success has no other reason
			leftBehind++
		}
	}
	e.Message = b.String() + " has ended: " + model.Tally(counts)
	details := []string{fmt.Sprintf("The sweep of %s has ended: %s.", b.span(), model.Tally(counts))}
	if leftBehind > 0 {
		ended := "gpuwatch ended processes that " + text.Count(leftBehind, "job") + " left behind"
		e.Message, details = e.Message+"; "+ended, append(details, ended+".")
	}

	d := k.draft(b, e)
	d.Details, d.Facts, d.Next = details, b.failures(), nil
	switch succeeded := counts[model.Succeeded]; {
	case len(failed) > 0:
		d.News = fmt.Sprintf("%d of %d jobs of your sweep failed", len(failed), len(b.jobs))
		d.Suggest("To read a log", "logs %d", failed[0])
		which := strings.Trim(fmt.Sprint(failed), "[]")
		if len(failed) > maxToRetry {
			which = "--failed"
		}
		d.Suggest("To run "+text.Pick(len(failed), "it", "them")+" again", "retry %s", which)
	case succeeded == len(b.jobs):
		d.News, d.Details[0] = "all jobs of your sweep succeeded", "These were "+b.span()+"."
		d.Suggest("To read a log", "logs %d", b.ID)
	default:
		d.News = fmt.Sprintf("%d of %d jobs of your sweep succeeded", succeeded, len(b.jobs))
		d.Suggest("To see them", "queue --all")
	}
	return d
}

// span names a sweep's jobs, with their name if they share one.
func (b *batch) span() string {
	first := b.jobs[0]
	span := fmt.Sprintf("jobs %d-%d", first.ID, b.jobs[len(b.jobs)-1].ID)
	if slices.ContainsFunc(b.jobs, func(j *entry) bool { return j.Name != first.Name }) {
		return span
	}
	return span + " (" + first.Name + ")"
}

func (b *batch) failedJobs() (ids []int64) {
	for _, j := range b.jobs {
		if j.State.IsFailure() {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

// failures has a line for each job that has failed, with what sets it apart and the cause.
func (b *batch) failures() (lines []string) {
	for _, j := range b.jobs {
		if j.State.IsFailure() {
			lines = append(lines, fmt.Sprintf("Job %d (%s): %s", j.ID, cmp.Or(j.params(), j.Name), cmp.Or(j.cause(), j.Reason, string(j.State))))
		}
	}
	return draft.Limit(lines)
}

func (j *entry) cause() string {
	if j.State != model.Failed {
		return ""
	}
	return j.LastCause
}

// params words what sets a job apart in its sweep.
func (j *entry) params() string {
	const maxBytes = 120
	var words []string
	for _, p := range j.Params {
		words = append(words, p.Name+"="+string(p.Text))
	}
	if len(words) == 0 && j.Index != nil {
		words = append(words, fmt.Sprint("index ", *j.Index))
	}
	if j.Line > 0 {
		words = slices.Insert(words, 0, fmt.Sprint("line ", j.Line))
	}
	return text.Shorten(strings.Join(words, " "), maxBytes)
}
