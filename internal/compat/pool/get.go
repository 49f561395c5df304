package pool

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

const (
	// checkInterval is how often a waiter looks for killed waiters and at its own record.
	checkInterval = time.Second
	// undoTimeout bounds the cleanup after an interruption.
	undoTimeout = 3 * time.Second
)

// A request is one --get. Its token makes each of its steps safe to repeat.
type request struct {
	*Pool
	token        string
	holder, self proc.ID
}

// Get waits for a GPU, takes it for holder, and writes its index to out. If it
// is interrupted, if holder exits or if out is broken, it takes nothing.
func (p *Pool) Get(ctx context.Context, holder proc.ID, out io.Writer) error {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return fmt.Errorf("looking at this process: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if holder.Wait(ctx) == nil {
			cancel(fmt.Errorf("PID %d, which asked for a GPU, has exited", holder.PID))
		}
	}()

	r := request{p, rand.Text(), holder, self}
	gpu, err := r.obtain(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		_, err = fmt.Fprintln(out, gpu)
	}
	if err != nil {
		r.undo(ctx)
	}
	return err
}

func (r request) obtain(ctx context.Context) (string, error) {
	for {
		if gpu, err := r.run(ctx, r.take); gpu != "" || err != nil {
			return gpu, err
		}
		if err := r.wait(ctx); err != nil {
			return "", err
		}
	}
}

// take returns the request's GPU. If there is none to have, it becomes a waiter.
func (r request) take(s *state, c *change) string {
	if gpu := r.taken(s); gpu != "" {
		return gpu
	}
	for _, gpu := range slices.Backward(slices.Concat(s.idle, s.waiters[r.token].given)) {
		if s.isManaged(gpu) {
			c.take(gpu, holderInfo{Request: r.token, Holder: r.holder})
			c.log("GPU %s acquired by PID %d.", gpu, r.holder.PID)
			c.removeWaiter(r.token)
			return gpu
		}
	}
	r.addWaiter(s, c)
	return ""
}

func (r request) taken(s *state) string {
	for _, gpu := range s.active() {
		if s.entries[gpu].info.Request == r.token {
			return gpu
		}
	}
	return ""
}

func (r request) addWaiter(s *state, c *change) {
	w, known := s.waiters[r.token]
	if !known {
		record, _ := json.Marshal(waiter{Version: version, Process: r.self}) // cannot fail
		c.do("HSET", c.waiting(), r.token, string(record))
	}
	if len(w.given) > 0 && !slices.ContainsFunc(w.given, s.isManaged) {
		c.do("DEL", c.given(r.token)) // invalid items from the idle list
	}
}

// wait returns when the request has been given something. It blocks in one pop
// throughout, so that Redis serves it in turn with the script's BRPOPs.
func (r request) wait(ctx context.Context) error {
	// Only closing its connection ends a blocked pop, so it has its own.
	blocked, err := redisconn.Open(r.url)
	if err != nil {
		return err
	}
	defer blocked.Close()
	popped := make(chan error, 1)
	go func() { popped <- blocked.BRPopLPush(ctx, r.store.idle(), r.store.given(r.token), 0).Err() }()

	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-popped:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		// The pop's reply may have been lost, and this request's record too.
		given, err := r.run(ctx, func(s *state, c *change) string {
			r.addWaiter(s, c)
			return ids(s.waiters[r.token].given)
		})
		if given != "" || err != nil {
			return err
		}
	}
}

// undo gives back whatever the request got. It leaves the waiter's record,
// because Redis may yet serve the pop if it has not noticed its closed
// connection. That record, and all else if this fails, is removed once this
// process has gone.
func (r request) undo(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	_, _ = r.run(ctx, func(s *state, c *change) string {
		if gpu := r.taken(s); gpu != "" {
			c.makeIdle(gpu)
			c.log("GPU %s released by PID %d.", gpu, r.holder.PID)
		}
		for _, gpu := range slices.Clone(s.waiters[r.token].given) {
			if s.isManaged(gpu) {
				c.makeIdle(gpu)
			}
		}
		return ""
	})
}
