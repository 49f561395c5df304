package logs

import (
	"iter"
	"sync"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// readAhead runs source on another core, a few samples ahead of its consumer.
// Source has returned by the time that the result does.
func readAhead(source iter.Seq2[*sampler.Snapshot, error]) iter.Seq2[*sampler.Snapshot, error] {
	const batchSize = 64 // to wake the consumer for each sample would cost more than it saves
	type result struct {
		sample *sampler.Snapshot
		err    error
	}
	return func(yield func(*sampler.Snapshot, error) bool) {
		batches, stop := make(chan []result, 2), make(chan struct{})
		send := func(batch []result) bool {
			select {
			case batches <- batch:
				return true
			case <-stop:
				return false
			}
		}
		var reader sync.WaitGroup
		defer reader.Wait()
		defer close(stop)
		reader.Go(func() {
			defer close(batches)
			var batch []result
			for s, err := range source {
				if batch = append(batch, result{s, err}); len(batch) == batchSize {
					if !send(batch) {
						return
					}
					batch = make([]result, 0, batchSize)
				}
			}
			send(batch)
		})
		for batch := range batches {
			for _, r := range batch {
				if !yield(r.sample, r.err) {
					return
				}
			}
		}
	}
}
