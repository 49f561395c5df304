// Package logs reads GPU logs as snapshots: gpuwatch's own, and those of
// gpustat, gpu-status and nvidia-smi. It tells the format from the content,
// streams files of any size, and takes them as people have them.
package logs

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Options say what a log does not say of itself.
type Options struct {
	// Columns name those of a CSV log whose header is missing or of no use.
	Columns []string
	// GPUs is the number of GPUs in a CSV log whose rows do not name their GPU.
	// Zero leaves it to the times of the rows.
	GPUs int
	// Dates says how to read dates such as 01/02/2026.
	Dates DateOrder
	// Zone is that of times that name none. Nil means local.
	Zone *time.Location
	// Progress, if set, is told now and then, from any goroutine, how many bytes have been read.
	Progress func(done, total int64, path string)
}

// A Set is some logs that are read together, once.
type Set struct {
	options     Options
	files       []*file // by the time of their first sample
	done, total int64
	hostOfUUID  map[string]string
	unnamed     []string // the names given to hosts that no log names
	notes       []string
}

// Open looks at the start of each file, and refuses one that is no log. The
// caller must Close the Set.
func Open(paths []string, o Options) (*Set, error) {
	if o.GPUs < 0 || o.GPUs > maxUnnamedGPUs {
		return nil, fmt.Errorf("--log-gpus must be from 1 to %d", maxUnnamedGPUs)
	}
	o.Zone = cmp.Or(o.Zone, time.Local)
	set := &Set{options: o, hostOfUUID: map[string]string{}, notes: unknownColumnNotes(o.Columns)}
	for _, path := range paths {
		f := &file{path: path, set: set}
		set.files = append(set.files, f)
		if err := f.peek(); err != nil {
			set.Close()
			return nil, err
		}
		if f.first != nil && f.first.Host != "" {
			set.rememberUUIDs(f.first, f.first.Host)
		}
	}
	if !slices.ContainsFunc(set.files, func(f *file) bool { return f.first != nil }) {
		set.Close()
		return nil, errors.New(strings.Join(append([]string{"found no sample to read"}, set.Notes()...), "\n"))
	}
	slices.SortStableFunc(set.files, func(a, b *file) int { return a.start().Compare(b.start()) })
	set.done = 0
	return set, nil
}

// RelaxGC is for a process whose one job is to read logs. Those make much
// garbage and keep little, and with so small a heap the collector would take
// half of the time.
func RelaxGC() {
	debug.SetGCPercent(600)
	debug.SetMemoryLimit(70 << 20)
}

// Close closes the files.
func (set *Set) Close() {
	for _, f := range set.files {
		f.close()
	}
}

// Samples yields the samples of all files, merged by time and each with its
// Spacing. It leaves out those for a time that their host has covered already,
// so time goes back only where it does within a file. An error is the last
// thing yielded; bad lines are none, and are in Notes.
func (set *Set) Samples() iter.Seq2[*sampler.Snapshot, error] {
	if slices.ContainsFunc(set.files, func(f *file) bool { return !f.regular }) {
		return set.merged() // a pipe may be slow, and its samples should not wait for the next
	}
	return readAhead(set.merged())
}

func (set *Set) merged() iter.Seq2[*sampler.Snapshot, error] {
	return func(yield func(*sampler.Snapshot, error) bool) {
		waiting := slices.DeleteFunc(slices.Clone(set.files), func(f *file) bool { return f.first == nil })
		var active []*file
		covered := map[string]*coverage{}
		for len(waiting)+len(active) > 0 {
			var f *file
			if len(active) > 0 {
				f = slices.MinFunc(active, func(a, b *file) int { return a.head.Time.Compare(b.head.Time) })
			}
			if len(waiting) > 0 && (f == nil || !waiting[0].start().After(f.head.Time)) {
				f, waiting = waiting[0], waiting[1:]
				f.host = set.hostFor(f, active)
				active = append(active, f)
				f.resume()
			} else {
				s := f.head
				s.Host = cmp.Or(s.Host, f.host)
				if covered[s.Host] == nil {
					covered[s.Host] = new(coverage)
				}
				if !covered[s.Host].add(s.Time, s.Spacing) {
					f.duplicates++
				} else if !yield(s, nil) {
					return
				}
				f.advance()
			}
			if f.err != nil {
				yield(nil, f.err)
				return
			}
			if f.head == nil {
				f.close()
				active = slices.DeleteFunc(active, func(other *file) bool { return other == f })
			}
		}
	}
}

// hostFor decides whose log f is. One that names no host belongs with another
// that has its GPUs, or that it continues or repeats. The first host without a
// name is "", and the others go by their file.
func (set *Set) hostFor(f *file, active []*file) string {
	if f.first.Host != "" {
		return f.first.Host
	}
	identified := false
	for i := range f.first.GPUs {
		uuid := f.first.GPUs[i].UUID
		if host, ok := set.hostOfUUID[uuid]; ok {
			return host
		}
		identified = identified || uuid != ""
	}
	for _, host := range set.unnamed {
		overlaps := func(other *file) bool {
			repeated := other.head.Time.Equal(f.first.Time) && reflect.DeepEqual(other.head.GPUs, f.first.GPUs)
			return other.host == host && !repeated
		}
		if !identified && !slices.ContainsFunc(active, overlaps) {
			return host
		}
	}
	host := ""
	if len(set.unnamed) > 0 {
		host = f.path
		set.notes = append(set.notes, text.Line(f.path)+": names no host, and has other GPUs or the same hours as another log; it counts as a host of its own")
	}
	set.unnamed = append(set.unnamed, host)
	set.rememberUUIDs(f.first, host)
	return host
}

func (set *Set) rememberUUIDs(s *sampler.Snapshot, host string) {
	for i := range s.GPUs {
		if uuid := s.GPUs[i].UUID; uuid != "" {
			set.hostOfUUID[uuid] = host
		}
	}
}

// Notes returns, a line each and fit for a terminal, what was skipped or
// assumed. Call it after the loop over Samples.
func (set *Set) Notes() []string {
	var notes []string
	for _, f := range set.files {
		notes = append(notes, f.notes...)
		name := text.Line(f.path)
		if f.badLines > maxBadLines {
			notes = append(notes, fmt.Sprintf("%s: skipped %s, of which the first %d are listed", name, text.Count(f.badLines, "bad line"), maxBadLines))
		} else if f.badLines > 0 {
			notes = append(notes, fmt.Sprintf("%s: skipped %s", name, text.Count(f.badLines, "bad line")))
		}
		if f.unmatchedRows > 0 {
			notes = append(notes, fmt.Sprintf("%s: skipped %s whose GPU is unclear, since rows nearby are missing", name, text.Count(f.unmatchedRows, "row")))
		}
		if f.duplicates > 0 {
			notes = append(notes, fmt.Sprintf("%s: skipped %s for times that were covered already", name, text.Count(f.duplicates, "sample")))
		}
	}
	return append(notes, set.notes...)
}
