package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Instance is one part of a split card. To a plan it is one more card, with the
// index of the one that it is part of.
type Instance struct {
	mig.View
	// Host has the view's snapshot, and the verdicts on that.
	Host Host
}

// name is what messages call the card.
func (c *card) name() string {
	if c.instance != nil {
		return "MIG instance " + c.instance.Number()
	}
	return text.GPUs([]int{c.Index})
}

// size is how many GPUs the card counts as.
func (c *card) size() float64 {
	if c.instance != nil {
		return c.instance.Fraction
	}
	return 1
}

// isOf reports whether one of the card's leases is of the card itself. A split one also
// has those of its instances, and they have those from before it was split.
func (c *card) isOf(l *sampler.Lease) bool {
	return (c.instance != nil) == (mig.Among(l.Devices) != "")
}

// suits reports whether the card is of the kind that a need asks for, whoever is on it.
func (c *card) suits(need *model.Need) bool {
	if c.instance == nil {
		return need.MIG == "" && need.AllowsGPU(c.Index)
	}
	return need.Suits(c.instance.View) && capacity(c.GPU) >= need.Memory
}

// placeOnInstance grants the smallest that is free. keep_free counts only whole cards.
func (p *planner) placeOnInstance(d *decision) {
	r := d.request
	d.fits = p.fits(r)
	free := p.freeByTier(d.fits)
	bySize := func(x, y fit) int {
		return cmp.Or(cmp.Compare(x.size(), y.size()), cmp.Compare(valueOr(x.MemoryTotal, 0), valueOr(y.MemoryTotal, 0)))
	}
	candidates := free
	if len(free) == 0 {
		candidates = d.fits
	}
	if len(candidates) == 0 {
		d.cause = noInstance
		return
	}
	best := slices.MinFunc(candidates, bySize)
	toOwn := best.size()
	if best.ownedBy(r.User) && len(free) > 0 {
		toOwn = 0
	}
	switch d.quota, d.owned = p.fullQuota(d.limits.QuotasFor(r.Need), toOwn); {
	case d.quota != nil:
		d.cause = overQuota
	case len(free) == 0:
		d.cause = tooFewGPUs
		p.hold(d, 0)
	default:
		d.gpus, d.instance, d.borrowed = []int{best.Index}, best.UUID, best.heldFor != nil
		p.cards[slices.Index(p.cards, best.card)] = best.granted(r, p.Now)
	}
}

// isProfile reports whether a word could be a profile, such as "1g.10gb" or "1g.10gb+me".
func isProfile(word string) bool {
	return len(word) <= 32 && strings.Contains(word, "g.") && strings.Trim(word, "0123456789abcdefghijklmnopqrstuvwxyz.+-") == ""
}

// hasInstance returns an error unless an instance of these GPUs could meet the need.
func hasInstance(need *model.Need, gpus []sampler.GPU) error {
	if slices.ContainsFunc(gpus, func(g sampler.GPU) bool { return g.MIG && g.Error != "" }) {
		return nil // its instances may come back
	}
	var profiles []string
	largest := 0.0
	for _, view := range mig.Views(&sampler.Snapshot{GPUs: gpus}) {
		if profiles = append(profiles, view.Profile); need.Suits(view) {
			largest = max(largest, capacity(view.GPU()))
		}
	}
	where := "this host"
	if len(need.GPUIDs) > 0 {
		where = text.GPUs(need.GPUIDs)
	}
	slices.Sort(profiles)
	switch {
	case len(profiles) == 0:
		return errors.New(where + " has no MIG instances; leave out --mig to ask for a whole GPU")
	case largest == 0:
		return fmt.Errorf("%s has no MIG instance of the profile %s; it has %s", where, need.MIG, text.Line(strings.Join(slices.Compact(profiles), ", ")))
	case largest < need.Memory:
		return fmt.Errorf("asked for %s, but the largest such MIG instance can offer only %s", units.FormatSize(need.Memory), units.FormatSize(largest))
	}
	return nil
}

// wholeCards leaves out the GPUs that have instances. It is an error if too few are left.
func wholeCards(need *model.Need, gpus []sampler.GPU) ([]sampler.GPU, error) {
	var whole []sampler.GPU
	var split []int
	for _, gpu := range gpus {
		if len(gpu.Instances) == 0 {
			whole = append(whole, gpu)
		} else {
			split = append(split, gpu.Index)
		}
	}
	if len(whole) < need.GPUs {
		return nil, fmt.Errorf("asked for %s, but MIG has split %s into instances; to ask for one of those, use --mig any",
			text.Count(need.GPUs, "whole GPU"), text.GPUs(split))
	}
	return whole, nil
}
