package daemon

import (
	"context"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// This file has the two ways in which other goroutines reach the core: a call, which
// is an input that gets a reply, and a query, which only reads.

var errStopped = model.Gone.Errorf("the watcher has stopped; start it again with `gpuwatch watch`")

// calls holds those that wait for their replies.
type calls struct {
	mu      sync.Mutex
	last    effect.Call
	waiting map[effect.Call]chan effect.Reply
}

func (c *calls) open() (effect.Call, <-chan effect.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		c.waiting = map[effect.Call]chan effect.Reply{}
	}
	c.last++
	c.waiting[c.last] = make(chan effect.Reply, 1)
	return c.last, c.waiting[c.last]
}

// answer ends a call, unless it has ended.
func (c *calls) answer(r effect.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply := c.waiting[r.Call]; reply != nil {
		reply <- r
		delete(c.waiting, r.Call)
	}
}

// call posts an input, and waits for its reply. The error is also the reply's.
func (w *Watcher) call(ctx context.Context, input func(effect.Call) core.Input) (effect.Reply, error) {
	if w.ctx.Err() != nil {
		return effect.Reply{}, errStopped
	}
	call, replies := w.calls.open()
	defer w.calls.answer(effect.Reply{Call: call})
	w.inputs.Put(input(call))
	reply, err := receive(ctx, w, replies)
	if err == nil {
		err = reply.Err
	}
	return reply, err
}

// request is call for a user's request.
func (w *Watcher) request(ctx context.Context, c model.Caller, input func(core.From) core.Input) (effect.Reply, error) {
	return w.call(ctx, func(call effect.Call) core.Input { return input(core.From{Call: call, Caller: c}) })
}

// A query reads the state on the loop, whenever no commit is under way, until it is content.
type query struct {
	ctx     context.Context
	content func(*core.State) bool
	done    chan struct{}
}

// try reports whether the query is over.
func (q *query) try(s *core.State) bool {
	if q.ctx.Err() != nil {
		return true
	}
	content := q.content(s)
	if content {
		close(q.done)
	}
	return content
}

// until waits for the state to meet a condition. After an error the loop may still be
// in its last look.
func (w *Watcher) until(ctx context.Context, condition func(*core.State) bool) error {
	q := &query{ctx, condition, make(chan struct{})}
	w.queries.Put(q)
	_, err := receive(ctx, w, q.done)
	return err
}

// read answers a question from anyone who may look.
func read[T any](ctx context.Context, w *Watcher, c model.Caller, f func(*core.State) (T, error)) (none T, _ error) {
	if err := w.self.Permit(c, model.ToLook()); err != nil {
		return none, err
	}
	var value T
	var failure error
	if err := w.until(ctx, func(s *core.State) bool { value, failure = f(s); return true }); err != nil {
		return none, err
	}
	return value, failure
}

// receive waits for the loop to answer.
func receive[T any](ctx context.Context, w *Watcher, answers <-chan T) (answer T, err error) {
	select {
	case answer = <-answers:
		return answer, nil
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	case <-w.closed:
	}
	select {
	case answer = <-answers:
		return answer, nil
	default:
		return answer, errStopped
	}
}

// awaitSample returns once a sample has been taken for the caller, or has failed.
func (w *Watcher) awaitSample(ctx context.Context) error {
	_, err := w.call(ctx, func(call effect.Call) core.Input { return core.AwaitSample{Call: call} })
	return err
}

// awaitGPUs lets a watcher that has just started learn which GPUs there are.
func (w *Watcher) awaitGPUs(ctx context.Context) error {
	if w.sampled.Load() {
		return nil
	}
	_, err := w.call(ctx, func(call effect.Call) core.Input { return core.AwaitSample{Call: call, Any: true} })
	w.sampled.CompareAndSwap(false, err == nil)
	return err
}

// awaitLeases returns once the locks and supervisors are as the core has decided.
func (w *Watcher) awaitLeases(ctx context.Context) {
	if w.until(ctx, func(s *core.State) bool { return !s.Replacing() }) == nil {
		w.launcher.Flush()
	}
}
