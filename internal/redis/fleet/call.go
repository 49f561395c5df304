package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Why a call may fail, besides its context and Redis.
var (
	ErrUnknown   = errors.New("no such watcher is in the fleet")
	ErrStopped   = errors.New("it has stopped")
	ErrRestarted = errors.New("it has restarted")
	ErrBusy      = errors.New("it has too many calls waiting")
	ErrTooLarge  = errors.New("larger than 4 MiB")
	ErrClosed    = errors.New("this watcher has left the fleet")
)

// A message is the header of a call or of its reply.
type message struct {
	// Epoch and Number are the caller's, and name the call in its reply too.
	Epoch  string `json:"epoch"`
	Number uint64 `json:"number"`
	// Outcome is set in a reply, and the rest in a call.
	Outcome  outcome       `json:"outcome,omitempty"`
	FilterID string        `json:"gate,omitempty"`
	Host     string        `json:"host,omitempty"`
	Method   string        `json:"method,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
}

func messageLabel(from, to string) label { return label{"letter", from, to} }

type outcome string

const (
	served    outcome = "served"
	restarted outcome = "restarted"
	busy      outcome = "busy"
	tooLarge  outcome = "too large"
)

type reply struct {
	outcome outcome
	body    []byte
}

// calls are those that wait for a reply.
type calls struct {
	mu      sync.Mutex
	last    uint64
	waiting map[uint64]waiter
}

type waiter struct {
	callee string
	reply  chan reply
}

func (c *calls) open(callee string) (uint64, <-chan reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	w := waiter{callee, make(chan reply, 1)}
	c.waiting[c.last] = w
	return c.last, w.reply
}

func (c *calls) close(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, number)
}

func (c *calls) answer(number uint64, from string, r reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w, ok := c.waiting[number]; ok && w.callee == from {
		delete(c.waiting, number)
		w.reply <- r
	}
}

// Call sends a call to the watcher with this id, and returns its reply. The
// call is handled at most once, and never sent again. Redis may lose it, so ctx
// should have a deadline. After an error it may still have been handled, or be
// handled later, as by a watcher that was frozen.
func (n *Node) Call(ctx context.Context, id, method string, body []byte) ([]byte, error) {
	answer, err := n.call(ctx, id, method, body)
	if err != nil {
		if m, ok := n.members.get(id); ok {
			id = "on " + m.registration.Host
		}
		return nil, fmt.Errorf("calling the watcher %s: %w", id, err)
	}
	return answer, nil
}

func (n *Node) call(ctx context.Context, id, method string, body []byte) ([]byte, error) {
	if n.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if len(body) > MaxBody {
		return nil, fmt.Errorf("the call is %w", ErrTooLarge)
	}
	callee, err := n.find(ctx, id)
	if err != nil {
		return nil, err
	}
	number, replies := n.calls.open(id)
	defer n.calls.close(number)
	call := message{Epoch: n.epoch, Number: number, FilterID: callee.FilterID, Host: n.opts.Host, Method: method}
	if deadline, ok := ctx.Deadline(); ok {
		call.Timeout = time.Until(deadline)
	}
	if err := n.send(ctx, id, call, body); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-n.ctx.Done():
		return nil, ErrClosed
	case r := <-replies:
		return n.result(ctx, r)
	}
}

// find returns a watcher's registration. One that is lost is tried all the same.
func (n *Node) find(ctx context.Context, id string) (registration, error) {
	if m, ok := n.members.get(id); ok && m.registration.Status != left {
		return m.registration, nil
	}
	if err := n.refresh(ctx); err != nil {
		return registration{}, err
	}
	switch m, ok := n.members.get(id); {
	case !ok:
		return registration{}, ErrUnknown
	case m.registration.Status == left:
		return registration{}, ErrStopped
	default:
		return m.registration, nil
	}
}

func (n *Node) result(ctx context.Context, r reply) ([]byte, error) {
	switch r.outcome {
	case served:
		return r.body, nil
	case restarted:
		// No second try: its last run may have handled this very call.
		_ = n.refresh(ctx) // or else the next beat brings its new registration
		return nil, ErrRestarted
	case tooLarge:
		return nil, fmt.Errorf("its reply is %w", ErrTooLarge)
	default:
		return nil, ErrBusy
	}
}
