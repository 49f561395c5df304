package reader

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// knownGPUs is what must outlive a child: which GPUs there should be, by index.
// Its entries hold no readings.
type knownGPUs []sampler.GPU

// update checks a child's GPUs against the known ones, and returns them with what
// that child could not know.
func (r *knownGPUs) update(gpus []sampler.GPU) []sampler.GPU {
	if !slices.ContainsFunc(gpus, r.lacks) && slices.ContainsFunc(*r, knownGPUs(gpus).lacks) {
		gpus = r.withAbsent(gpus)
	}
	*r = slices.Grow((*r)[:0], len(gpus))[:len(gpus)]
	for i, gpu := range gpus {
		entry := &(*r)[i]
		*entry = sampler.GPU{
			Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name, BusID: gpu.BusID,
			Distances: append(entry.Distances[:0], gpu.Distances...),
		}
	}
	return gpus
}

// withAbsent puts back the GPUs that the driver no longer names. It may have
// numbered the others anew; they keep their old indices, by which leases and
// people know them.
func (r knownGPUs) withAbsent(gpus []sampler.GPU) []sampler.GPU {
	all := make([]sampler.GPU, len(r))
	for i, known := range r {
		all[i] = known
		all[i].Error = "the driver no longer lists it; reboot, or restart the watcher if the card was taken out"
		if present := knownGPUs(gpus).find(known.UUID); present != nil {
			all[i] = *present
		} else if len(gpus) == len(r) && gpus[i].UUID == "" {
			all[i].Error = gpus[i].Error
		}
		all[i].Index, all[i].Distances = known.Index, slices.Clone(known.Distances)
	}
	return all
}

func (r knownGPUs) find(uuid string) *sampler.GPU {
	for i := range r {
		if uuid != "" && r[i].UUID == uuid {
			return &r[i]
		}
	}
	return nil
}

// lacks reports whether a GPU has a UUID that is not in r. One such in a
// child's list means that cards were changed, and the list starts over.
func (r knownGPUs) lacks(gpu sampler.GPU) bool { return gpu.UUID != "" && r.find(gpu.UUID) == nil }
