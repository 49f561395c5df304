package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A Query selects records. The zero Query selects them all.
type Query struct {
	// Since is included and Until is not. A zero time sets no bound.
	Since, Until time.Time
	// Samples and Events choose the kinds of record. Neither means both.
	Samples, Events bool
}

func (q Query) wants(sample bool) bool { return q.Samples == q.Events || q.Samples == sample }

func (q Query) before(t time.Time) bool { return q.Until.IsZero() || t.Before(q.Until) }

func (q Query) touches(f File) bool {
	return !f.ours() || q.wants(f.series == samples) && f.End.After(q.Since) && q.before(f.Start)
}

func (q Query) selects(r Record) bool {
	return q.wants(r.Sample != nil) && !r.time().Before(q.Since) && q.before(r.time())
}

// Read yields the records in dir that q selects, oldest first; if the clock was
// set back, those of one file stay in the order of their writing. A bad line or
// file yields an error that names it, and reading goes on.
func Read(dir string, q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		files, err := Files(dir, q)
		if err != nil {
			yield(Record{}, err)
			return
		}
		var order []string
		series := map[string][]File{}
		for _, f := range files {
			if series[f.series] == nil {
				order = append(order, f.series)
			}
			series[f.series] = append(series[f.series], f)
		}
		all := chain(nil, q)
		for _, name := range order {
			all = merge(chain(series[name], q), all)
		}
		all(yield)
	}
}

func chain(files []File, q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for _, f := range files {
			for r, err := range f.Read(q) {
				if !yield(r, err) {
					return
				}
			}
		}
	}
}

// merge interleaves two sequences by time. A sample goes before the events of
// its moment, which it caused.
func merge(a, b iter.Seq2[Record, error]) iter.Seq2[Record, error] {
	earlier := func(x, y Record) bool {
		return x.time().Before(y.time()) || x.time().Equal(y.time()) && x.Sample != nil
	}
	return func(yield func(Record, error) bool) {
		next, stop := iter.Pull2(b)
		defer stop()
		other, otherErr, more := next()
		for r, err := range a {
			for ; more && err == nil && (otherErr != nil || earlier(other, r)); other, otherErr, more = next() {
				if !yield(other, otherErr) {
					return
				}
			}
			if !yield(r, err) {
				return
			}
		}
		for more && yield(other, otherErr) {
			other, otherErr, more = next()
		}
	}
}

// Read yields the file's records that q selects, with errors as the function
// Read does. It follows a file that was compressed since it was listed, and
// yields nothing for one that was removed.
func (f File) Read(q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		file, err := os.Open(f.Path())
		if errors.Is(err, fs.ErrNotExist) {
			if packed := f; !f.Compressed {
				packed.Compressed = true
				packed.Read(q)(yield)
			}
			return
		}
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer file.Close()
		var in io.Reader = file
		if f.Compressed {
			in, err = gzip.NewReader(file)
		}
		if err == nil {
			err = scan(in, f.Path(), q, yield)
		}
		if err != nil {
			yield(Record{}, fmt.Errorf("read %s: %w", f.Path(), err))
		}
	}
}
