// Package guard keeps the leases of different watchers and programs apart.
// The kernel's file locks always do; a Guard adds a store that they share.
package guard

import (
	"context"
	"errors"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// ErrHeld means that someone else holds one of the GPUs.
var ErrHeld = errors.New("held by someone else")

// A Claim is a lease of this watcher, as a Guard needs to know it.
type Claim struct {
	sampler.Lease
	// UUIDs names the GPUs of Lease.GPUs, in the same order.
	UUIDs []string `json:"uuids"`
	// Keepers are the processes that keep the claim alive: the watcher, the
	// supervisor and the holder, as far as they exist yet. Once all are dead,
	// any watcher on the host may reap it.
	Keepers []proc.ID `json:"keepers"`
}

// A Guard is a store outside this watcher in which holds on GPUs are recorded.
// One goroutine calls its methods, each with a deadline.
type Guard interface {
	// Claim records a hold on all of the claim's GPUs, or on none. It is safe to
	// repeat, and this watcher's own claims never stand in its way. An error
	// wraps ErrHeld if someone else has a GPU. Any other error also refuses the
	// lease, so a guard that lets work go on while its store is away returns nil.
	Claim(ctx context.Context, c Claim) error
	// Sync makes the store hold just these claims of this watcher: it releases
	// the others, puts back what the store lost, and reaps the claims of dead
	// holders. now is the latest snapshot, or nil while there is no fresh one.
	// With an error, the View is the best that is known.
	Sync(ctx context.Context, own []Claim, now *sampler.Snapshot) (View, error)
	// Close drops the connection, and leaves the claims.
	Close() error
}

// A View is what a Guard found in its store.
type View struct {
	// Leases are others' holds on this host's GPUs, marked Foreign.
	Leases []sampler.Lease
	// Watch lists processes whose exit is a reason to Sync at once.
	Watch []proc.ID
	// Events are news since the last Sync, such as a reaped claim or junk in
	// the store. The watcher fills in their id, time and host.
	Events []event.Event
}
