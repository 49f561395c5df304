package api

import (
	"context"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// CallEach puts a request to several watchers at once, and gives use the answers in
// the order of the hosts.
func (r Route[Request, Reply]) CallEach(ctx context.Context, c Client, hosts []model.Host, request Request, use func(model.Host, Reply, error)) {
	replies, failures := make([]Reply, len(hosts)), make([]error, len(hosts))
	var calls sync.WaitGroup
	turns := make(chan struct{}, 16)
	for i, h := range hosts {
		if h.Silent {
			failures[i] = model.Unavailable.Errorf("%s", h.Problem)
			continue
		}
		turns <- struct{}{}
		calls.Go(func() {
			replies[i], failures[i] = r.Call(ctx, c.On(h.Watcher), request)
			<-turns
		})
	}
	calls.Wait()
	for i, h := range hosts {
		use(h, replies[i], failures[i])
	}
}
