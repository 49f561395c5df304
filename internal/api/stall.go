package api

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// ErrSuspended means that a call was given up because the watcher's process does not
// run, as after SIGSTOP.
var ErrSuspended = model.Unavailable.Errorf("this needs an answer from the watcher, which is suspended")

// stallTimeout is how long a call waits before it looks whether the watcher runs.
const stallTimeout = 2 * time.Second

// A Stall is what the clients of one command know of a suspended watcher. With it,
// the command waits for that only once. It is safe for concurrent use.
type Stall struct {
	// Notify is called once for each suspension. The PID is zero if it is unknown.
	Notify func(pid int)

	mu      sync.Mutex
	watcher *proc.Peer
}

// Watcher returns the one that was suspended at the last look, or nil.
func (s *Stall) Watcher() *proc.Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watcher
}

func (s *Stall) set(watcher *proc.Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watcher == nil && watcher != nil {
		s.Notify(watcher.PID)
	}
	s.watcher = watcher
}

// watchForStall calls found whenever it sees the watcher suspended, until ctx ends.
func (c Client) watchForStall(ctx context.Context, watcher proc.Peer, found func()) {
	for atOnce := c.Stall.Watcher() != nil; ; atOnce = false {
		if !atOnce {
			select {
			case <-ctx.Done():
				return
			case <-time.After(stallTimeout):
			}
		}
		if c.suspended(watcher) {
			c.Stall.set(&watcher)
			found()
		} else {
			c.Stall.set(nil)
		}
	}
}

func (c Client) suspended(watcher proc.Peer) bool {
	if stat, err := proc.ReadStat(watcher.PID); err == nil {
		return stat.Stopped
	}
	// /proc hides it. However busy, one that runs refuses an unknown route at once.
	conn, _, err := c.connect()
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(stallTimeout / 2))
	_, err = exchange(conn, "http://gpuwatch"+prefix, nil)
	return errors.Is(err, os.ErrDeadlineExceeded)
}
