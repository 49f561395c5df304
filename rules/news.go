package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// News is what a change means to people.
type News struct {
	// Headline is a clause such as "GPUs 6 and 7 are free (79 GiB each)". It
	// names the rule only if nothing else can be said.
	Headline string
	// Free is set if it says that GPUs are free, and Unused if it says that a
	// process or a lease has left its GPUs unused.
	Free, Unused bool
}

// News words the change by the readings that its rule looks at. It calls the
// user named reader "you". Without a reader it names every user.
func (c Change) News(reader string) News {
	e := &c.Event
	if len(c.about) == 0 || e.Type == event.RuleGaveUp {
		return News{Headline: e.Message}
	}
	first := c.about[0].Gist
	if slices.ContainsFunc(c.about, func(m mention) bool { return m.Gist.State != first.State }) {
		first.State = ""
	}
	switch c.wording.each {
	case GPU:
		return c.newsOfGPUs(first.State)
	case Host:
		return News{Headline: cmp.Or(first.Readings, "this host "+c.matches(1))}
	}
	return c.newsOfHolders(first.State, reader)
}

func (c Change) newsOfGPUs(s gistState) News {
	e := &c.Event
	gpus, count, still := text.GPUsInProse(e.GPUs), len(e.GPUs), ""
	if e.Type == event.RuleRepeated {
		still = "still "
	}
	are := gpus + text.Pick(count, " is ", " are ") + still
	switch readings := c.about[0].Gist.Readings; {
	case e.Type == event.RuleResolved && c.wording.minGPUs > 0 && s == gistFree:
		return News{Headline: text.Pick(c.wording.minGPUs, "no GPU is", fmt.Sprintf("fewer than %d GPUs are", c.wording.minGPUs)) + " free now"}
	case e.Type == event.RuleResolved && c.wording.minGPUs > 0: // its gists are from when it fired
		return News{Headline: e.Message}
	case s == gistUnfit && count == 1:
		return News{Headline: are + "out of service: " + readings}
	case s == gistUnfit:
		return News{Headline: are + "out of service"}
	case s == gistFree:
		if size := leastFree(e.Cards); size != "" {
			return News{Headline: fmt.Sprintf("%sfree (%s%s)", are, size, text.Pick(count, "", " each")), Free: true}
		}
		return News{Headline: are + "free", Free: true}
	case readings != "" && count == 1:
		return News{Headline: readings + " on " + gpus}
	case readings != "":
		return News{Headline: fmt.Sprintf("%s on GPU %d (and %d more)", readings, c.about[0].GPUs[0], count-1)}
	case s == gistInUse:
		return News{Headline: are + "in use"}
	case s == gistUnused || s == gistLittleUsed:
		return News{Headline: are + "taken, but " + text.Pick(count, "does", "do") + " almost no work"}
	case c.wording.readsMemory && leastFree(e.Cards) != "":
		return News{Headline: fmt.Sprintf("%s %s%s %s free%s", gpus, still, text.Pick(count, "has", "have"), leastFree(e.Cards), text.Pick(count, "", " each"))}
	}
	return News{Headline: gpus + " " + c.matches(count)}
}

// leastFree words the free memory of cards, in whole GiB where that is exact enough.
func leastFree(cards []event.Card) string {
	var sizes []float64
	for _, card := range cards {
		if card.MemoryFree == nil {
			return ""
		}
		mib := *card.MemoryFree
		if mib >= 10*1024 {
			mib = math.Floor(mib/1024) * 1024
		}
		sizes = append(sizes, mib)
	}
	switch {
	case len(sizes) == 0:
		return ""
	case slices.Min(sizes) < slices.Max(sizes):
		return units.FormatSize(slices.Min(sizes)) + " or more"
	}
	return units.FormatSize(sizes[0])
}

// newsOfHolders is about processes or leases.
func (c Change) newsOfHolders(s gistState, reader string) News {
	e := &c.Event
	who, count := c.holders(reader)
	gpus, has, is := text.GPUsInProse(e.GPUs), text.Pick(count, "has", "have"), text.Pick(count, "is", "are")
	switch s {
	case gistGone:
		return News{Headline: fmt.Sprintf("%s on %s %s ended", who, gpus, has)}
	case gistMoved:
		return News{Headline: fmt.Sprintf("%s %s left %s", who, has, gpus)}
	case gistInUse:
		return News{Headline: fmt.Sprintf("%s %s using %s again", who, is, gpus)}
	case gistUnused, gistLittleUsed:
		how := "not"
		if s == gistLittleUsed {
			how = "hardly"
		}
		if d := c.about[0].Gist.Window + e.Time.Sub(e.Since); d >= time.Second {
			return News{Headline: fmt.Sprintf("%s %s %s used %s for %s", who, has, how, gpus, units.SpellDuration(d)), Unused: true}
		}
		return News{Headline: fmt.Sprintf("%s %s %s using %s", who, is, how, gpus), Unused: true}
	}
	return News{Headline: fmt.Sprintf("%s on %s %s", who, gpus, c.matches(count))}
}

// holders names the subjects, and counts them. One process on six GPUs is one.
func (c Change) holders(reader string) (who string, count int) {
	e := &c.Event
	noun, count := "lease", len(c.about)
	if c.wording.each == Process {
		noun, count = "program", countProcesses(c.about)
	}
	switch whose := text.Whose(e.User, reader); {
	case count > 1 && e.User == "":
		return text.Count(count, noun), count
	case count > 1:
		return fmt.Sprintf("%d of %s %ss", count, whose, noun), count
	case c.wording.each == Process && len(e.Processes) > 0:
		return strings.TrimSpace(whose + " program " + e.Processes[0].Command), 1
	case e.Job != 0:
		return fmt.Sprintf("%s job %d", whose, e.Job), 1
	default:
		return whose + " " + noun, 1
	}
}

func (c Change) matches(count int) string {
	words := text.Pick(count, "matches", "match") + " the rule " + c.Event.Rule
	switch c.Event.Type {
	case event.RuleResolved:
		return "no longer " + words
	case event.RuleRepeated:
		return "still " + words
	}
	return words
}

func countProcesses(about []mention) int {
	pids := map[int]bool{}
	for _, m := range about {
		pids[m.PID] = true
	}
	return len(pids)
}
