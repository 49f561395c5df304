package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Forecast says when each busy GPU will be free, or with a count when so many will be.
func Forecast(w io.Writer, f model.Forecast, style Style) error {
	var lines []string
	add := func(sentence, basis string) {
		lines = append(lines, text.Line(sentence), "  "+style.paint(text.Line("basis: "+basis), Faint))
	}
	now := f.Time.Local()
	switch {
	case f.Count != nil:
		add(text.Count(f.Count.GPUs, "GPU")+": "+whenFree(f.Count.Estimate, now), f.Count.Basis)
	case len(f.Busy) == 0:
		lines = []string{"No GPU is busy."}
	default:
		for _, row := range f.Busy {
			add(fmt.Sprintf("GPU %d: %s%s", row.GPU, holderSoFar(row, now), whenFree(row.Estimate, now)), row.Basis)
		}
	}
	return writeLines(w, lines)
}

func holderSoFar(row model.GPUForecast, now time.Time) string {
	if row.Since == nil {
		return ""
	}
	who, ran := cmp.Or(string(row.User), "an unknown user"), now.Sub(*row.Since)
	if row.Others > 0 {
		who += " and " + text.Count(row.Others, "other")
	}
	if ran >= time.Minute {
		ran = ran.Truncate(time.Minute)
	}
	if row.SinceUnseen {
		return fmt.Sprintf("%s, at least %s so far; ", who, units.FormatDuration(ran.Truncate(time.Second)))
	}
	return fmt.Sprintf("%s, %s so far; ", who, units.FormatDuration(ran.Truncate(time.Second)))
}

func whenFree(e model.Estimate, now time.Time) string {
	switch {
	case e.Likely == nil:
		return "cannot say when free"
	case isNow(e, now):
		return "free now"
	}
	return "likely free " + around(e, now)
}

// ExpectedStart words when a job will start, or returns nothing if that is unknown.
func ExpectedStart(e *model.Estimate, now time.Time) string {
	switch {
	case e == nil || e.Likely == nil:
		return ""
	case isNow(*e, now):
		return "likely to start now"
	}
	return "likely to start " + around(*e, now)
}

func isNow(e model.Estimate, now time.Time) bool { return e.Late != nil && !e.Late.After(now) }

// around words an estimate that has a likely time.
func around(e model.Estimate, now time.Time) string {
	at := func(t *time.Time) string { return units.FormatTime(*t, now) }
	var b strings.Builder
	b.WriteString("around " + at(e.Likely))
	if e.Late == nil {
		fmt.Fprintf(&b, " (from %s, and maybe much later)", at(e.Early))
	} else if at(e.Early) != at(e.Late) {
		fmt.Fprintf(&b, " (between %s and %s)", at(e.Early), at(e.Late))
	}
	return b.String()
}
