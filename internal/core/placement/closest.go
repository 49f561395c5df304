package placement

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// Closest returns the n candidates that are nearest to one another, by
// ascending index, or nil if there are fewer than n. Of equally close sets it
// takes the one that starts with the earliest candidate.
func Closest(gpus []sampler.GPU, candidates []int, n int) []int {
	if n < 1 || n > len(candidates) {
		return nil
	}
	return topologyOf(gpus).complete(nil, candidates, n)
}

// A topology holds each GPU's Distances, by index.
type topology map[int][]int

// far is the distance where the driver gave none.
const far = 1 << 20

func topologyOf(gpus []sampler.GPU) topology {
	t := make(topology, len(gpus))
	for i := range gpus {
		t[gpus[i].Index] = gpus[i].Distances
	}
	return t
}

// A spread is how far apart a set of GPUs is. A collective operation runs at
// the pace of its slowest link, so the widest pair counts first.
type spread struct{ widest, sum int }

func (s spread) compare(other spread) int {
	return cmp.Or(cmp.Compare(s.widest, other.widest), cmp.Compare(s.sum, other.sum))
}

// widen returns what s, the spread of set, becomes when gpu joins.
func (t topology) widen(s spread, set []int, gpu int) spread {
	distances := t[gpu]
	for _, member := range set {
		d := far
		if member < len(distances) {
			d = distances[member]
		}
		s = spread{max(s.widest, d), s.sum + d}
	}
	return s
}

// complete adds candidates to taken until there are n. It grows a set from each
// candidate, nearest first, and keeps the tightest: trying every subset would
// take too long with 16 GPUs.
func (t topology) complete(taken, candidates []int, n int) []int {
	var best []int
	var bestSpread spread
	for _, seed := range candidates {
		s := t.widen(spread{}, taken, seed)
		set := append(slices.Clip(taken), seed)
		for len(set) < n {
			next := t.nearest(set, candidates)
			s, set = t.widen(s, set, next), append(set, next)
		}
		if best == nil || s.compare(bestSpread) < 0 {
			best, bestSpread = set, s
		}
	}
	slices.Sort(best)
	return best
}

// nearest returns the candidate outside set that is closest to it.
func (t topology) nearest(set, candidates []int) int {
	best, bestSpread := -1, spread{}
	for _, gpu := range candidates {
		if slices.Contains(set, gpu) {
			continue
		}
		if s := t.widen(spread{}, set, gpu); best < 0 || s.compare(bestSpread) < 0 {
			best, bestSpread = gpu, s
		}
	}
	return best
}
