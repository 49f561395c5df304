package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const (
	digestSuffix = ".hours"
	// digestVersion goes up whenever the sums would come out differently.
	digestVersion = 1
	maxNotes      = 5 // for one file
)

// A digest is the hourly sums of a history file. That of a compressed file is
// kept beside it, as a cache that anyone may remove.
type digest struct {
	Version int       `json:"version"`
	Source  source    `json:"source"`
	Buckets []bucket  `json:"buckets"`
	First   time.Time `json:"first"`
	// Last is not in the buckets: the next file says how long it lasted.
	Last  *sampler.Snapshot `json:"last"`
	Notes []string          `json:"notes,omitempty"`

	partial bool // the system failed to read the file, and may do better next time
}

// A source is what a digest depends on.
type source struct {
	Size int64 `json:"size"`
	// Phase is how far into a local hour the file starts.
	Phase time.Duration `json:"phase_ns"`
}

func newDigest(f history.File, q Query) (*digest, error) {
	d := &digest{Version: digestVersion}
	m := meter{query: q, emit: func(b *bucket) { d.Buckets = append(d.Buckets, *b) }}
	bad := 0
	for r, err := range f.Read(history.Query{Samples: true}) {
		switch {
		case errors.Is(err, history.ErrNewer):
			return nil, err
		case err != nil:
			_, failed := errors.AsType[*fs.PathError](err)
			d.partial = d.partial || failed
			if bad++; bad <= maxNotes {
				d.Notes = append(d.Notes, text.Line(err.Error()))
			}
		default:
			if m.last == nil {
				d.First = r.Sample.Time
			}
			m.add(r.Sample)
		}
	}
	if bad > maxNotes {
		d.Notes = append(d.Notes, fmt.Sprintf("%s: skipped %s", text.Line(f.Path()), text.Count(bad, "bad line")))
	}
	m.flush()
	d.Last = m.last
	return d, nil
}

// cachedDigest returns a compressed file's digest, and saves it if it had to be
// made. Failing to save it is no error to a reader, so that comes separately.
func cachedDigest(f history.File) (d *digest, unsaved, err error) {
	info, err := os.Stat(f.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return new(digest), nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	src := source{Size: info.Size(), Phase: f.Start.Sub(hourStart(f.Start))}
	var cached digest
	data, err := os.ReadFile(f.Stem + digestSuffix)
	if err == nil && json.Unmarshal(data, &cached) == nil && cached.Version == digestVersion && cached.Source == src {
		return &cached, nil, nil
	}
	if d, err = newDigest(f, Query{}); err != nil || d.partial || cached.Version > digestVersion {
		return d, nil, err
	}
	d.Source = src
	return d, d.save(f.Stem + digestSuffix), nil
}

// save needs no sync: a digest that a crash damages is made again.
func (d *digest) save(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(d), file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Index makes reports on the history in dir quick, by saving the hourly sums of
// each compressed file that lacks them. Call it at start and every hour or so,
// in the background. It is safe beside a history.Writer and readers.
func Index(ctx context.Context, dir string) error {
	files, err := history.Files(dir, history.Query{Samples: true})
	if err != nil {
		return err
	}
	for _, f := range files {
		if f.Compressed && !f.Start.IsZero() && ctx.Err() == nil {
			if _, unsaved, failed := cachedDigest(f); err == nil {
				err = errors.Join(failed, unsaved)
			}
		}
	}
	removeOrphans(dir)
	if err != nil {
		return fmt.Errorf("index the history: %w", err)
	}
	return nil
}

// removeOrphans removes the digests that were saved just as their file was
// pruned, or whose file someone removed. One that stays does no harm.
func removeOrphans(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if stem, ok := strings.CutSuffix(filepath.Join(dir, entry.Name()), digestSuffix); ok {
			if _, err := os.Stat(history.File{Stem: stem, Compressed: true}.Path()); errors.Is(err, fs.ErrNotExist) {
				os.Remove(stem + digestSuffix)
			}
		}
	}
}
