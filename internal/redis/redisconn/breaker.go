package redisconn

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// probeLimit is how fast Redis must answer to count as being back.
	probeLimit = time.Second
	// probeWait is how long a caller stays for the result of a probe it started.
	probeWait = 20 * time.Millisecond
)

// A Breaker spares its caller the wait for a server that is known not to
// answer, and finds out in the background when it does again. It is not safe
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

// Do returns what talk returns. Once that was no answer from Redis, it returns
// the same error without calling talk, until Redis has answered a probe.
func (b *Breaker) Do(talk func() error) error {
	if b.cause != nil && !b.back() {
		return b.cause
	}
	err := talk()
	if b.cause = nil; unanswered(err) {
		b.cause = err
	}
	return err
}

func (b *Breaker) back() bool {
	if b.probe == nil {
		b.probe = make(chan error, 1)
		go b.ask(b.probe)
		select {
		case err := <-b.probe:
			b.probe <- err
		case <-time.After(probeWait):
		}
	}
	select {
	case err := <-b.probe:
		b.probe = nil
		return !unanswered(err)
	default:
		return false
	}
}

// ask sends a script, since a server that has paused writes still answers PING.
func (b *Breaker) ask(result chan<- error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	result <- b.client.Eval(ctx, "return 1", []string{b.key}).Err()
}

func unanswered(err error) bool {
	var reply redis.Error
	return err != nil && !errors.As(err, &reply)
}
