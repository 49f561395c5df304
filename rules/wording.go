package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// A wording is what messages need to know of a rule.
type wording struct {
	each              Subject
	minGPUs, maxTries int
	readsMemory       bool
}

func (w wording) message(e *event.Event, about []mention) string {
	if w.each == Process && len(about) > 1 && countProcesses(about) == 1 {
		label, _ := strings.CutSuffix(about[0].Label, text.GPUs(about[0].GPUs))
		about = []mention{{Label: label + text.GPUs(e.GPUs)}}
	}
	who, matches, rule := w.name(e, about), "matches", text.Line(e.Rule)
	if len(about) > 1 {
		matches = "match"
	}
	switch checks := text.Count(w.maxTries, "check"); {
	case e.Type == event.RuleGaveUp && w.minGPUs > 0:
		return fmt.Sprintf("%s did not find %s in %s; giving up", rule, text.Count(w.minGPUs, "GPU"), checks)
	case e.Type == event.RuleGaveUp:
		return fmt.Sprintf("%s did not match %s in %s; giving up", who, rule, checks)
	case e.Type == event.RuleResolved && w.minGPUs > 1:
		return fmt.Sprintf("fewer than %d GPUs match %s now", w.minGPUs, rule)
	case e.Type == event.RuleResolved:
		matches = "no longer " + matches
	case e.Type == event.RuleRepeated:
		matches, rule = "still "+matches, rule+" after "+units.FormatDuration(e.Time.Sub(e.Since))
	}
	return fmt.Sprintf("%s %s %s%s", who, matches, rule, w.details(about))
}

func (w wording) name(e *event.Event, about []mention) string {
	switch {
	case len(about) == 1:
		return about[0].Label
	case w.each == GPU:
		return text.GPUs(e.GPUs)
	case w.each == Process:
		return fmt.Sprintf("%d processes", countProcesses(about))
	}
	return text.Count(len(about), string(w.each))
}

func (w wording) details(about []mention) string {
	first := about[0].Detail
	differ := slices.ContainsFunc(about, func(m mention) bool { return m.Detail != first })
	switch {
	case len(about) > 1 && (differ || w.each != GPU):
		each := make([]string, len(about))
		for i, m := range about {
			each[i] = strings.TrimSuffix(m.Label+", "+m.Detail, ", ")
		}
		return ": " + enumerate(each, len(each))
	case first == "":
		return ""
	case len(about) > 1:
		return ": " + first + " on each"
	}
	return ": " + first
}

// enumerate lists as many of total items as a phone shows well.
func enumerate(items []string, total int) string {
	const most = 4
	list := strings.Join(items[:min(len(items), most)], "; ")
	if total > most {
		list += fmt.Sprintf("; and %d more", total-most)
	}
	return list
}
