// Package inbox passes work between goroutines so that the sender never waits. The
// loop and its workers send to each other, and a full channel would stall them both.
package inbox

import "sync"

// An Inbox is a queue with many senders and one receiver.
type Inbox[T any] struct {
	ready chan struct{}
	mu    sync.Mutex
	items []T
}

// New returns an empty one.
func New[T any]() *Inbox[T] { return &Inbox[T]{ready: make(chan struct{}, 1)} }

// Put adds an item.
func (b *Inbox[T]) Put(item T) {
	b.mu.Lock()
	b.items = append(b.items, item)
	b.mu.Unlock()
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// Len counts the items that wait.
func (b *Inbox[T]) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.items)
}

// Ready receives when there may be something to take.
func (b *Inbox[T]) Ready() <-chan struct{} { return b.ready }

// Take returns all that waits, oldest first.
func (b *Inbox[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = nil
	return items
}
