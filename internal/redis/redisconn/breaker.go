package redisconn

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// probeTimeout is how fast Redis must answer to count as being back.
	probeTimeout = time.Second
	// probeWait is how long a caller waits for the result of a probe it started.
	probeWait = 20 * time.Millisecond
)

// A Breaker fails at once while a server is known not to answer, and checks in
// the background whether it answers again. It is not safe
// for concurrent use.
type Breaker struct {
	client redis.UniversalClient
	key    string
	cause  error
	probe  chan error
}

// NewBreaker returns a Breaker for the server, or the node, that holds key.
func NewBreaker(client redis.UniversalClient, key string) *Breaker {
	return &Breaker{client: client, key: key}
}

// Do returns the result of call. After Redis has failed to answer, it returns
// the same error without running call, until Redis has answered a probe.
func (b *Breaker) Do(call func() error) error {
	if b.cause != nil && !b.recovered() {
		return b.cause
	}
	err := call()
	if b.cause = nil; isNoReply(err) {
		b.cause = err
	}
	return err
}

func (b *Breaker) recovered() bool {
	if b.probe == nil {
		b.probe = make(chan error, 1)
		go b.sendProbe(b.probe)
		select {
		case err := <-b.probe:
			b.probe <- err
		case <-time.After(probeWait):
		}
	}
	select {
	case err := <-b.probe:
		b.probe = nil
		return !isNoReply(err)
	default:
		return false
	}
}

// sendProbe sends a script, since a server that has paused writes still answers PING.
func (b *Breaker) sendProbe(result chan<- error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	result <- b.client.Eval(ctx, "return 1", []string{b.key}).Err()
}

func isNoReply(err error) bool {
	var reply redis.Error
	return err != nil && !errors.As(err, &reply)
}
