package logs

import (
	"io"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestReadAheadKeepsTheOrderAndEndsItsSource(t *testing.T) {
	const samples = 1000
	for _, wanted := range []int{1, 100, samples + 1} {
		ended := false
		source := func(yield func(*sampler.Snapshot, error) bool) {
			defer func() { ended = true }()
			for i := range samples {
				if !yield(&sampler.Snapshot{Spacing: time.Duration(i)}, nil) {
					return
				}
			}
			yield(nil, io.ErrUnexpectedEOF)
		}
		got := 0
		for s, err := range readAhead(source) {
			if (err != nil) != (got == samples) || err == nil && s.Spacing != time.Duration(got) {
				t.Fatalf("result %d is %v, %v", got, s, err)
			}
			if got++; got == wanted {
				break
			}
		}
		if got != wanted || !ended {
			t.Errorf("got %d of %d results; the source has ended: %v", got, wanted, ended)
		}
	}
}
