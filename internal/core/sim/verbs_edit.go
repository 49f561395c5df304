package sim

import (
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// edit changes the terms in which its options differ from those of a plain submit.
func (c *command) edit() {
	r := model.EditRequest{Retry: c.has("retry"), Terms: model.Terms{Need: c.need(), MaxRunning: c.number("max-running", 0)}}
	overlay(c, "terms", &r.Terms)
	r.Fields = r.Terms.Differences(model.Terms{Need: model.Need{GPUs: 1}})
	if after, ok := c.options["after"]; ok {
		r.Parents = new(jobRanges(after))
	}
	ids, err := c.state.PickFor(c.caller(), core.Change, model.JobsRequest{Jobs: jobRanges(c.word())})
	if c.refused(err) {
		return
	}
	step := core.Edit{Request: &r, IDs: ids, Picked: ids, DryRun: true}
	input := func(from core.From) core.Input { step.From = from; return step }
	c.request(input, func(checked effect.Reply) {
		for _, reason := range checked.Lines {
			c.printf("left out: %s", reason)
		}
		step.IDs, step.DryRun = checked.IDs, false
		c.request(input, func(done effect.Reply) {
			for _, reason := range done.Lines {
				c.printf("left out: %s", reason)
			}
		})
	})
}

// show prints a job's attempts.
func (c *command) show() {
	d, _, err := c.state.Show(c.caller(), c.id())
	if c.refused(err) {
		return
	}
	c.printf("%s, wants %d", d.State, d.Need.GPUs)
	for _, a := range d.Attempts {
		if a.Ended == nil {
			c.printf("attempt %d: %s", a.Attempt, a.State)
		} else {
			c.printf("attempt %d: %s after %s", a.Attempt, a.State, units.FormatDuration(a.Ended.Sub(a.Started)))
		}
	}
}
