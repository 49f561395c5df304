// Package learn builds forecast models from a history or from logs.
package learn

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// History learns from the history in dir. Beside the model of all that could be
// read, it returns the first error that it met.
func History(ctx context.Context, dir string) (m *forecast.Model, first error) {
	m = new(forecast.Model)
	for record, err := range history.Read(dir, history.Query{Samples: true}) {
		switch {
		case ctx.Err() != nil:
			return m, ctx.Err()
		case err == nil:
			m.Observe(record.Sample)
		case first == nil:
			first = err
		}
	}
	return m, first
}

// A Host is what logs have taught of one host.
type Host struct {
	Model forecast.Model
	Last  *sampler.Snapshot
	// unsorted gathers the samples for as long as each is older than the one before.
	unsorted []*sampler.Snapshot
}

// Logs learns from samples, and returns their hosts by name.
func Logs(samples iter.Seq2[*sampler.Snapshot, error]) ([]*Host, error) {
	hosts, listed := map[string]*Host{}, false
	for s, err := range samples {
		if err != nil {
			return nil, err
		}
		if hosts[s.Host] == nil {
			hosts[s.Host] = new(Host)
		}
		hosts[s.Host].add(s)
		listed = listed || slices.ContainsFunc(s.GPUs, func(g sampler.GPU) bool { return g.Processes != nil })
	}
	if !listed {
		return nil, errors.New("the logs do not list the processes on each GPU, which a forecast needs; use those of gpuwatch or `gpustat --json`")
	}
	var sorted []*Host
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		hosts[name].flush()
		sorted = append(sorted, hosts[name])
	}
	return sorted, nil
}

// add also takes a log that has the newest sample first.
func (h *Host) add(s *sampler.Snapshot) {
	if n := len(h.unsorted); n > 0 && !s.Time.Before(h.unsorted[n-1].Time) {
		h.flush()
	}
	h.unsorted = append(h.unsorted, s)
}

func (h *Host) flush() {
	for _, s := range slices.Backward(h.unsorted) {
		h.Model.Observe(s)
		h.Last = s
	}
	h.unsorted = h.unsorted[:0]
}
