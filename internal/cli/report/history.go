package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// Summarize adds up the history in dir. Bad lines end up in Sums.Notes.
func Summarize(dir string, q Query) (*Sums, error) {
	sums := new(Sums)
	notes, err := walk(dir, q, sums.addBucket)
	if err != nil {
		return nil, err
	}
	sums.Notes = notes
	return sums, nil
}

// An Hour is one GPU during one hour of the local clock.
type Hour struct {
	Start time.Time `json:"start"`
	GPU   int       `json:"gpu"`
	// Util (percent) and Memory (MiB in use) are means.
	Util   sampler.Reading `json:"util"`
	Memory sampler.Reading `json:"memory"`
	// These are seconds. What is neither free nor held of the observed time
	// is that of an unfit GPU, or one whose processes were unknown.
	Free     float64 `json:"free"`
	Held     float64 `json:"held"`
	Observed float64 `json:"observed"`
}

// Hours returns the hours of the history in dir, from the one that holds since,
// by time and then GPU. It leaves out those in which nothing was recorded.
func Hours(dir string, since time.Time) ([]Hour, error) {
	type key struct {
		start int64
		gpu   int
	}
	var totals map[key]Totals
	_, err := walk(dir, Query{Since: hourStart(since)}, func(b *bucket) {
		addTo(&totals, key{hourStart(b.From).Unix(), b.GPU}, &b.Totals)
	})
	if err != nil {
		return nil, err
	}
	hours := make([]Hour, 0, len(totals))
	for k, t := range totals {
		hours = append(hours, Hour{
			Start: time.Unix(k.start, 0), GPU: k.gpu, Util: t.Used.per(t.Used.Known / 100), Memory: t.Memory.mean(),
			Free: t.Free.Sum, Held: t.Held.Sum, Observed: t.Observed,
		})
	}
	slices.SortFunc(hours, func(a, b Hour) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.GPU, b.GPU)) })
	return hours, nil
}

// walk emits the buckets of a history. It may emit several for one GPU and hour.
func walk(dir string, q Query, emit func(*bucket)) (notes []string, err error) {
	// A sample from before Since may last beyond it.
	files, err := history.Files(dir, history.Query{Since: q.Since.Add(-time.Hour), Until: q.Until, Samples: true})
	if err != nil {
		return nil, err
	}
	betweenFiles := meter{query: q, emit: emit} // counts each file's last sample
	for i, f := range files {
		if q.Progress != nil {
			q.Progress(i, len(files))
		}
		var d *digest
		if f.Compressed && !f.Start.IsZero() && !splitsAnHour(f, q.Since) && !splitsAnHour(f, q.Until) {
			d, _, err = cachedDigest(f)
		} else {
			d, err = newDigest(f, q)
		}
		if err != nil {
			return nil, err
		}
		for i := range d.Buckets {
			if b := &d.Buckets[i]; b.To.After(q.Since) && (q.Until.IsZero() || b.From.Before(q.Until)) {
				emit(b)
			}
		}
		if d.Last != nil {
			betweenFiles.countLast(d.First)
			betweenFiles.last = d.Last
		}
		notes = append(notes, d.Notes...)
	}
	betweenFiles.countLast(time.Now())
	betweenFiles.flush()
	return notes, nil
}

// splitsAnHour reports whether the hourly sums of f are too coarse for a bound.
func splitsAnHour(f history.File, bound time.Time) bool {
	return bound.After(f.Start) && bound.Before(f.End) && !hourStart(bound).Equal(bound)
}
