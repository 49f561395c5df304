package outbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

const maxDigestLines = 20

// An entry is a digest's line for all the items that begin alike.
type entry struct {
	text, topic string
	count       int
	last        time.Time
	shown       bool
}

// digest sums up items for people. It carries the event of the latest.
func digest(items []model.Delivery) notify.Message {
	first, last := items[0], items[len(items)-1]
	m := last.Message
	m.Buttons = nil // they are about the last alone
	m.Event.Message = fmt.Sprintf("digest of %d messages", len(items))
	if span := last.Created.Sub(first.Created); span >= time.Second {
		m.Event.Message += " over " + units.FormatDuration(span)
	}
	m.Subject += fmt.Sprintf(" (and %s)", text.Count(len(items)-1, "earlier message"))
	m.Brief, m.SubjectRepeats = "", true

	lines, left := []string{text.Line(m.Event.Host+": "+m.Event.Message) + ", latest first"}, len(items)
	for _, e := range choose(entries(items)) {
		line := e.last.Local().Format("15:04:05 ") + e.text
		if e.count > 1 {
			line += fmt.Sprintf(" (%d times)", e.count)
		}
		lines, left = append(lines, line), left-e.count
	}
	if left > 0 {
		lines = append(lines, fmt.Sprintf("and %d more. To see them all: gpuwatch events", left))
	}
	m.Text = strings.Join(lines, "\n")
	return m
}

// entries returns the distinct first lines of the items, latest first.
func entries(items []model.Delivery) []*entry {
	var list []*entry
	seen := map[[2]string]*entry{}
	for _, item := range slices.Backward(items) {
		m := item.Message
		line, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(m.Text, m.Subject)), "\n")
		line = text.Line(strings.TrimPrefix(line, m.Event.Host+": "))
		topic := origin(m.Event)
		e := seen[[2]string{topic, line}]
		if e == nil {
			e = &entry{text: line, topic: topic, last: item.Created}
			seen[[2]string{topic, line}], list = e, append(list, e)
		}
		e.count++
	}
	return list
}

// choose keeps the entries that fit. Each topic's latest has first claim, so
// that a flapping rule does not crowd out the one lost GPU.
func choose(list []*entry) []*entry {
	room := maxDigestLines
	topics := map[string]bool{}
	for _, e := range list {
		if !topics[e.topic] && room > 0 {
			topics[e.topic], e.shown = true, true
			room--
		}
	}
	for _, e := range list {
		if !e.shown && room > 0 {
			e.shown = true
			room--
		}
	}
	return slices.DeleteFunc(list, func(e *entry) bool { return !e.shown })
}
