// Package report adds up who held which GPU, how much of that was used or idle,
// and the energy, and writes the sums as a table, JSON, CSV or a page.
//
// A sample stands for the time until the next one. Where that is more than three
// times its Spacing away, it stands for one Spacing and the rest is unknown.
package report

import (
	"iter"
	"strconv"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Query bounds a report. A zero time sets no bound.
type Query struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Progress, if set, is told how many of a history's files have been read.
	Progress func(done, total int) `json:"-"`
}

// An Amount is a sum over time, with the GPU-seconds for which it was known.
type Amount struct {
	Sum   float64 `json:"sum,omitzero"`
	Known float64 `json:"known,omitzero"`
}

func (a *Amount) add(b Amount, share float64) {
	a.Sum += b.Sum * share
	a.Known += b.Known * share
}

// per returns the sum in a larger unit.
func (a Amount) per(unit float64) sampler.Reading {
	if a.Known == 0 {
		return sampler.Reading{}
	}
	return sampler.Known(a.Sum / unit)
}

func (a Amount) mean() sampler.Reading { return a.per(a.Known) }

// Totals are the sums for one user, GPU or stretch of time.
type Totals struct {
	Observed float64 `json:"observed,omitzero"` // GPU-seconds, as are the next four
	Held     Amount  `json:"held,omitzero"`     // with a lease or a compute process
	Used     Amount  `json:"used,omitzero"`     // weighted by util
	Idle     Amount  `json:"idle,omitzero"`     // held, with util under idleUtil
	Free     Amount  `json:"free,omitzero"`     // not held, and fit to be given out
	Energy   Amount  `json:"energy,omitzero"`   // joules
	Memory   Amount  `json:"memory,omitzero"`   // MiB-seconds in use
}

func (t *Totals) add(u *Totals, share float64) {
	t.Observed += u.Observed * share
	t.Held.add(u.Held, share)
	t.Used.add(u.Used, share)
	t.Idle.add(u.Idle, share)
	t.Free.add(u.Free, share)
	t.Energy.add(u.Energy, share)
	t.Memory.add(u.Memory, share)
}

// Sums are all that a report needs. They are small, and survive JSON. The zero
// value is empty and ready for Merge.
type Sums struct {
	// From and To are where the recorded time begins and ends.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Users leaves out the time in which nobody held a GPU.
	Users map[string]Totals `json:"users"`
	// GPUs is by host, then index.
	GPUs map[string]map[int]Totals `json:"gpus"`
	// Instances divides the totals of split cards. It is by cardKey, then as in a bucket.
	Instances map[string]map[string]Totals `json:"instances,omitempty"`
	// Days is by local date, such as 2026-12-25.
	Days map[string]Totals `json:"days"`
	// Week is by time.Weekday, then local hour.
	Week [7][24]Totals `json:"week"`
	// Simulated says that some of the GPUs do not exist.
	Simulated bool `json:"simulated,omitempty"`
	// Notes say what could not be read, a line each.
	Notes []string `json:"notes,omitempty"`
}

// Merge adds the sums of other hosts or other times.
func (s *Sums) Merge(other *Sums) {
	s.extend(other.From, other.To)
	for user, t := range other.Users {
		addTo(&s.Users, user, &t)
	}
	for host, gpus := range other.GPUs {
		for index, t := range gpus {
			s.addGPU(host, index, &t)
		}
	}
	for card, instances := range other.Instances {
		s.addInstances(card, instances)
	}
	for day, t := range other.Days {
		addTo(&s.Days, day, &t)
	}
	for day := range s.Week {
		for hour := range s.Week[day] {
			s.Week[day][hour].add(&other.Week[day][hour], 1)
		}
	}
	s.Simulated = s.Simulated || other.Simulated
	s.Notes = append(s.Notes, other.Notes...)
}

func (s *Sums) addBucket(b *bucket) {
	s.extend(b.From, b.To)
	s.Simulated = s.Simulated || b.Simulated
	for i := range b.Users {
		addTo(&s.Users, b.Users[i].Name, &b.Users[i].Totals)
	}
	s.addGPU(b.Host, b.GPU, &b.Totals)
	s.addInstances(cardKey(b.Host, b.GPU), b.Instances)
	start := b.From.Local()
	addTo(&s.Days, start.Format(time.DateOnly), &b.Totals)
	s.Week[start.Weekday()][start.Hour()].add(&b.Totals, 1)
}

func (s *Sums) extend(from, to time.Time) {
	if s.From.IsZero() || !from.IsZero() && from.Before(s.From) {
		s.From = from
	}
	if to.After(s.To) {
		s.To = to
	}
}

func (s *Sums) addGPU(host string, index int, t *Totals) {
	if s.GPUs == nil {
		s.GPUs = map[string]map[int]Totals{}
	}
	gpus := s.GPUs[host]
	addTo(&gpus, index, t)
	s.GPUs[host] = gpus
}

func cardKey(host string, index int) string { return host + ":" + strconv.Itoa(index) }

func (s *Sums) addInstances(card string, more map[string]Totals) {
	for name, t := range more {
		if s.Instances == nil {
			s.Instances = map[string]map[string]Totals{}
		}
		instances := s.Instances[card]
		addTo(&instances, name, &t)
		s.Instances[card] = instances
	}
}

func addTo[K comparable](m *map[K]Totals, key K, t *Totals) {
	if *m == nil {
		*m = map[K]Totals{}
	}
	sum := (*m)[key]
	sum.add(t, 1)
	(*m)[key] = sum
}

// Sum adds up samples, which may be from several hosts. It stops at an error.
func Sum(samples iter.Seq2[*sampler.Snapshot, error], q Query) (*Sums, error) {
	sums := new(Sums)
	meters := map[string]*meter{}
	for s, err := range samples {
		if err != nil {
			return nil, err
		}
		m := meters[s.Host]
		if m == nil {
			m = &meter{query: q, emit: sums.addBucket}
			meters[s.Host] = m
		}
		m.add(s)
	}
	for _, m := range meters {
		m.countLast(time.Time{})
		m.flush()
	}
	return sums, nil
}
