// Package record logs snapshots to a file, a line each, in gpuwatch's own
// format or in that of a logger which it replaces.
package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// ErrNoSample is in the error of a Run that could not read the GPUs.
var ErrNoSample = errors.New("cannot read the GPUs")

// Options says what to record, and where.
type Options struct {
	// Output is the file to append to. It may be empty if Print is set.
	Output string
	// Print, if set, gets each line too.
	Print  io.Writer
	Format Format
	Every  time.Duration
	// Duration is how long to go on; zero is without end.
	Duration time.Duration
	// A file of more than MaxRecords lines is cut to its last MinRecords. Zero never cuts.
	MaxRecords, MinRecords int
	// Warn is told when records begin to fail, and when they succeed again.
	Warn func(message string)
}

func (o *Options) check() error {
	switch {
	case o.Output == "" && o.Print == nil:
		return errors.New("nowhere to record; give --output FILE, or --print")
	case o.Every <= 0:
		return errors.New("the time between samples must be more than 0; try --every 60s")
	case o.MaxRecords < 0 || o.MinRecords < 0:
		return errors.New("--max-records and --min-records cannot be negative")
	case o.MaxRecords == 0 && o.MinRecords > 0:
		return errors.New("--min-records needs --max-records, the length at which the file is cut")
	case o.MinRecords > o.MaxRecords:
		return fmt.Errorf("--min-records %d is above --max-records %d; the file is cut down to the minimum", o.MinRecords, o.MaxRecords)
	}
	return nil
}

// Run records until its duration is over or ctx ends. It fails only if the
// first record does: a log should go on after a short driver failure or a full disk.
func Run(ctx context.Context, src sampler.Source, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	encode, err := o.Format.encoder()
	if err != nil {
		return err
	}
	r := recorder{Options: o, src: src, encode: encode}
	if o.Output != "" {
		if r.log, err = openLog(o.Output, o.MaxRecords, o.MinRecords); err != nil {
			return err
		}
	}
	return r.run(ctx)
}

type recorder struct {
	Options
	src    sampler.Source
	encode encoder
	log    *logFile // nil if lines are only printed
}

func (r *recorder) run(ctx context.Context) error {
	// The end of the duration lets a sample finish, where that of ctx does not.
	period := ctx
	if r.Duration > 0 {
		var cancel context.CancelFunc
		period, cancel = context.WithTimeout(ctx, r.Duration)
		defer cancel()
	}
	ticker := time.NewTicker(r.Every)
	defer ticker.Stop()
	last := r.once(ctx)
	if last != nil && ctx.Err() == nil {
		return last
	}
	for {
		select {
		case <-period.Done():
		case <-ticker.C:
		}
		if period.Err() != nil {
			return nil
		}
		err := r.once(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && last == nil:
			r.Warn(err.Error() + "; still trying")
		case err == nil && last != nil:
			r.Warn("recording again")
		}
		last = err
	}
}

func (r *recorder) once(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, model.OpenTimeout)
	defer cancel()
	snapshot, err := r.src.Sample(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoSample, err)
	}
	snapshot.Spacing = max(r.Every, snapshot.Took)
	line := append(r.encode(snapshot), '\n')
	if r.log != nil {
		err = r.log.append(line)
	}
	if r.Print != nil && err == nil {
		_, err = r.Print.Write(line)
	}
	return err
}
