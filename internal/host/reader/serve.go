package reader

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A request is one byte.
const fullRequest, quickRequest byte = 'f', 'q'

// A Driver is a source that can also leave out the readings that change slowly.
type Driver interface {
	sampler.Source
	QuickSample(context.Context) (*sampler.Snapshot, error)
}

// Serve is the child's main. It answers each request in in with a snapshot of
// src, and closes src when in ends. The deadline is the parent's to keep.
func Serve(in io.Reader, out io.Writer, src Driver) (err error) {
	defer func() { err = errors.Join(err, src.Close()) }()
	var frame []byte
	for request := make([]byte, 1); ; {
		if _, err := io.ReadFull(in, request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		sample := src.Sample
		if request[0] == quickRequest {
			sample = src.QuickSample
		}
		snapshot, failure := sample(context.Background())
		frame = encode(frame, snapshot, failure)
		if _, err := out.Write(frame); err != nil {
			return fmt.Errorf("sending a snapshot: %w", err)
		}
	}
}
