package jobs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// RaiseEdited raises one event for each user who owns some of the jobs, which are in order.
// If someone else has asked for the edit, it goes to the notifiers that those jobs name.
func (k *Book) RaiseEdited(ids []int64, subjects []string) {
	byUser := map[string][]int64{}
	for _, id := range ids {
		if j := k.byID[id]; j != nil {
			byUser[j.batch.User.Name] = append(byUser[j.batch.User.Name], id)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(byUser)) {
		own := byUser[user]
		first := k.byID[own[0]]
		message := first.String() + " was edited"
		if len(own) > 1 {
			message = fmt.Sprintf("%d jobs (%s) were edited", len(own), listIDs(own))
		}
		byOther := k.out.By() != user
		if byOther {
			message += " by " + k.out.By()
		}
		message = strings.TrimSuffix(message+": "+strings.Join(subjects, ", "), ": ")
		e := k.out.Raise(event.Event{Type: event.JobEdited, Job: first.ID, User: user, Message: message})
		if !byOther {
			continue
		}
		var notifiers []string
		for _, b := range k.batchesOf(own) {
			notifiers = append(notifiers, b.Notify...)
		}
		slices.Sort(notifiers)
		k.send(slices.Compact(notifiers), k.draft(first.batch, e), nil)
	}
}

// LeftWaiting has a line for each sweep in which jobs wait that are not among those
// changed, which are in order.
func (k *Book) LeftWaiting(changed []int64) (lines []string) {
	for _, b := range k.batchesOf(changed) {
		var left []int64
		counts := map[model.State]int{}
		for _, j := range b.jobs {
			if _, named := slices.BinarySearch(changed, j.ID); !named && j.State.Waiting() {
				left = append(left, j.ID)
				counts[j.State]++
			}
		}
		if len(left) > 0 {
			lines = append(lines, fmt.Sprintf("%s of the same sweep (%s) will run without this change; to change %s too, give the same flags and command to `gpuwatch edit %s`",
				text.Count(len(left), "job"), model.Tally(counts), text.Pick(len(left), "it", "them"), listIDs(left)))
		}
	}
	return lines
}

// batchesOf returns the submissions of some jobs, which are in order.
func (k *Book) batchesOf(ids []int64) (batches []*batch) {
	for _, id := range ids {
		if j := k.byID[id]; j != nil && (len(batches) == 0 || batches[len(batches)-1] != j.batch) {
			batches = append(batches, j.batch)
		}
	}
	return batches
}

// listIDs writes ids that are in order as commands take them, and cuts a long list short.
func listIDs(ids []int64) string {
	const maxRanges = 16
	var words []string
	for _, r := range model.Ranges(ids) {
		switch {
		case len(words) == maxRanges:
			return strings.Join(words, ",") + ",…"
		case r.From == r.To:
			words = append(words, fmt.Sprint(r.From))
		default:
			words = append(words, fmt.Sprintf("%d-%d", r.From, r.To))
		}
	}
	return strings.Join(words, ",")
}
