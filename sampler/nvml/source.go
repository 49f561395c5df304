// Package nvml reads NVIDIA GPUs through the driver's management library,
// libnvidia-ml.so.1, which it loads when first asked for a snapshot.
//
// It needs cgo and lazy binding: a program that is linked statically or with
// -z now cannot use it. While it opens the driver, the process's limit on open
// files is at most 16384.
package nvml

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/load"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// closeTimeout is how long Close waits for a driver that may hang.
const closeTimeout = 2 * time.Second

// A Source is a [sampler.Source] that calls the driver in this process.
type Source struct {
	// turn is held for as long as a call into the driver lasts, which may be
	// long after its caller gave up. It guards the fields below.
	turn    chan struct{}
	session *session // nil while closed
	// known holds the cards of the last session, which name those that the next cannot.
	known []*card
	load  load.Meter
	// cpu and ram are the last that load gave.
	cpu, ram sampler.Reading
}

// New returns a Source. It does not touch the driver yet.
func New() *Source { return &Source{turn: make(chan struct{}, 1)} }

// Sample reads every GPU. It returns when ctx ends even if the driver hangs,
// and makes no further call into the driver until that one has returned.
func (s *Source) Sample(ctx context.Context) (*sampler.Snapshot, error) { return s.sample(ctx, false) }

// QuickSample is Sample with half as many calls to the driver. It reads all that says
// whether a GPU is free and sound. Its temperature, power, slowdown, fan, encoder and
// decoder, and the host's CPU and RAM, are those of the last Sample.
func (s *Source) QuickSample(ctx context.Context) (*sampler.Snapshot, error) {
	return s.sample(ctx, true)
}

func (s *Source) sample(ctx context.Context, quick bool) (*sampler.Snapshot, error) {
	var snapshot *sampler.Snapshot
	err := s.call(ctx, func() (err error) {
		snapshot, err = s.read(quick)
		return err
	})
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// Close lets go of the driver, and forgets the faults that it reported.
func (s *Source) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.call(ctx, s.release)
}

// call runs f in its turn, and waits for it no longer than ctx lasts.
func (s *Source) call(ctx context.Context, f func() error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return unanswered(ctx)
	}
	done := make(chan error, 1)
	run := func() {
		done <- f()
		<-s.turn
	}
	if ctx.Done() == nil {
		run() // nobody will give up, so spare the second thread
	} else {
		go run()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return unanswered(ctx)
	}
}

func unanswered(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fmt.Errorf("the NVIDIA driver does not answer (%w); look for Xid errors in dmesg", ctx.Err())
}

func (s *Source) read(quick bool) (*sampler.Snapshot, error) {
	snapshot := &sampler.Snapshot{Time: time.Now()}
	snapshot.Host, _ = os.Hostname() // the GPUs are worth having without it
	if !quick || s.session == nil {
		s.cpu, s.ram = s.load.Read()
	}
	snapshot.CPU, snapshot.RAM = s.cpu, s.ram
	if s.session == nil {
		defer lowerFileLimit()() // through the first reading too, which opens the cards
		opened, err := open(s.known)
		if err != nil {
			return nil, err
		}
		s.session, s.known = opened, opened.cards
	}
	if err := s.session.read(snapshot, quick); err != nil {
		_ = s.release() // it is of no more use, and err says why
		return nil, err
	}
	snapshot.Took = time.Since(snapshot.Time)
	return snapshot, nil
}

func (s *Source) release() error {
	if s.session == nil {
		return nil
	}
	err := s.session.close()
	s.session = nil
	return err
}
