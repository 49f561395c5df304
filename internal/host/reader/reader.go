// Package reader keeps the NVIDIA driver in a child process. A call into the
// driver can hang for good or end its process, and a library that is loaded
// cannot be replaced by its upgrade; a child can be.
package reader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Source is a [Driver] that asks a long-lived child, and starts
// another when that one has failed.
type Source struct {
	command []string
	child   *child // nil if there is none
	// dying is a child that was told to go, and may be stuck in the kernel.
	dying *child
	known knownGPUs
}

// New returns a Source whose child is this command, which must call [Serve]
// with its standard input and output. The first Sample starts it.
func New(command ...string) *Source { return &Source{command: command} }

// Sample asks the child for a snapshot. If ctx ends first, the child is killed.
func (s *Source) Sample(ctx context.Context) (*sampler.Snapshot, error) {
	return s.sample(ctx, fullRequest)
}

// QuickSample is the same for that method of the child's driver.
func (s *Source) QuickSample(ctx context.Context) (*sampler.Snapshot, error) {
	return s.sample(ctx, quickRequest)
}

func (s *Source) sample(ctx context.Context, request byte) (*sampler.Snapshot, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	began, wasRunning := time.Now(), s.child != nil
	snapshot, err := s.ask(ctx, request)
	if wasRunning && errors.Is(err, errDied) { // perhaps long ago, and through no fault of the driver
		snapshot, err = s.ask(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	snapshot.Time = began
	snapshot.GPUs = s.known.update(snapshot.GPUs)
	return snapshot, nil
}

func (s *Source) ask(ctx context.Context, request byte) (*sampler.Snapshot, error) {
	if s.child == nil {
		if err := s.awaitExit(ctx); err != nil {
			return nil, err
		}
		started, err := start(s.command)
		if err != nil {
			return nil, fmt.Errorf("starting the GPU reader: %w", err)
		}
		s.child = started
	}
	snapshot, err := s.child.ask(ctx, request)
	if err != nil {
		// Also one that only reported an error: it is bound to the library that it found.
		s.child.kill()
		s.child, s.dying = nil, s.child
	}
	return snapshot, err
}

// awaitExit waits for the last child to be gone, so that stuck ones do not pile up.
func (s *Source) awaitExit(ctx context.Context) error {
	if s.dying != nil && !s.dying.wait(ctx) {
		return fmt.Errorf("the NVIDIA driver does not let go of the GPU reader, PID %d; look for Xid errors in dmesg, and reboot if it lasts", s.dying.pid())
	}
	s.dying = nil
	return nil
}

// exitTimeout is how long Close waits for a child to end, before and after killing it.
const exitTimeout = 2 * time.Second

// Close has the child let go of the driver and exit, and kills it if it does
// not. It remembers which GPUs there should be.
func (s *Source) Close() error {
	if s.child != nil {
		s.child.stop(exitTimeout)
		s.child, s.dying = nil, s.child
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	return s.awaitExit(ctx)
}
