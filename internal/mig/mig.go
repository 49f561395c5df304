// Package mig shows each MIG instance as a GPU of its own, so that rules, placement
// and views treat it as they treat a card. A device is a card or an instance, and
// is named by its UUID.
package mig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Any stands for every profile in a request.
const Any = "any"

// IsInstance reports whether a UUID names an instance, and not a card.
func IsInstance(uuid string) bool { return strings.HasPrefix(uuid, "MIG-") }

// Slices returns the compute slices of a profile, with which it begins: 3 for "3g.20gb",
// and 1 for "1c.3g.20gb". One without a number counts as the smallest.
func Slices(profile string) (count int) {
	_, _ = fmt.Sscanf(profile, "%d", &count)
	return max(count, 1)
}

// LeastFraction is the smallest share of a card that an instance of a profile can be.
func LeastFraction(profile string) float64 {
	const maxSlices = 7
	return min(1, float64(Slices(profile))/maxSlices)
}

// Among returns the instance among the devices of a lease or a job, or "" if they are
// cards. One that has an instance has nothing else.
func Among(devices []string) string {
	if len(devices) == 1 && IsInstance(devices[0]) {
		return devices[0]
	}
	return ""
}

// Name words the GPUs and devices of a lease or a job: "GPUs 0,1", or "a MIG instance of GPU 2".
func Name(gpus []int, devices []string) string {
	if Among(devices) != "" {
		return "a MIG instance of " + text.GPUs(gpus)
	}
	return text.GPUs(gpus)
}

// Has reports whether a device is this card, or one of its instances.
func Has(card *sampler.GPU, uuid string) bool {
	return card.UUID == uuid || slices.ContainsFunc(card.Instances, func(in sampler.Instance) bool { return in.UUID == uuid })
}

// DeviceOf returns the UUID of the device that a process of a card is on.
func DeviceOf(card *sampler.GPU, p *sampler.Process) string { return cmp.Or(p.Instance, card.UUID) }

// Holds reports whether a lease stands in the way of a device of the card with this
// index. A lease of an instance holds the card too, but no other instance.
func Holds(l *sampler.Lease, index int, uuid string) bool {
	own := Among(l.Devices)
	return slices.Contains(l.GPUs, index) && (own == "" || own == uuid || !IsInstance(uuid))
}

// Leased reports whether any lease of s holds a device of the card with this index.
func Leased(s *sampler.Snapshot, index int, uuid string) bool {
	return slices.ContainsFunc(s.Leases, func(l sampler.Lease) bool { return Holds(&l, index, uuid) })
}

// A View is a host as it looks from inside one instance.
type View struct {
	*sampler.Instance
	// Snapshot has only the leases that hold the instance, and only one GPU. That is
	// the instance, with the index, the health and the sensors of its card.
	Snapshot *sampler.Snapshot
}

// GPU returns the instance as a GPU.
func (v View) GPU() *sampler.GPU { return &v.Snapshot.GPUs[0] }

// Number is the card's index and the instance's, as in "2.0".
func (v View) Number() string { return fmt.Sprintf("%d.%d", v.GPU().Index, v.Index) }

// Views returns those of all instances of s, which may be nil.
func Views(s *sampler.Snapshot) (views []View) {
	for i := 0; s != nil && i < len(s.GPUs); i++ {
		views = append(views, ViewsOf(s, &s.GPUs[i])...)
	}
	return views
}

// Find returns the view of the instance with this UUID, if s has it.
func Find(s *sampler.Snapshot, uuid string) (View, bool) {
	views := Views(s)
	if i := slices.IndexFunc(views, func(v View) bool { return v.UUID == uuid }); i >= 0 {
		return views[i], true
	}
	return View{}, false
}

// ViewsOf returns those of one card of s.
func ViewsOf(s *sampler.Snapshot, card *sampler.GPU) (views []View) {
	for i := range card.Instances {
		in, gpu, host := &card.Instances[i], *card, *s
		gpu.UUID, gpu.MIG, gpu.Instances, gpu.LastOutsider = in.UUID, false, nil, in.LastOutsider
		gpu.MemoryUsed, gpu.MemoryFree, gpu.MemoryTotal = in.MemoryUsed, in.MemoryFree, in.MemoryTotal
		gpu.Processes = slices.DeleteFunc(slices.Clone(card.Processes), func(p sampler.Process) bool { return p.Instance != in.UUID })
		host.GPUs = []sampler.GPU{gpu}
		host.Leases = slices.DeleteFunc(slices.Clone(s.Leases), func(l sampler.Lease) bool { return !Holds(&l, card.Index, in.UUID) })
		views = append(views, View{in, &host})
	}
	return views
}
