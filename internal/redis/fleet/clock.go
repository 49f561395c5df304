package fleet

import (
	"context"
	"sync"
	"time"
)

// A stamp is a time on Redis's clock, in milliseconds. Sealed into a record, it
// gives the record an age that no writer to Redis can change.
type stamp = int64

// A clock carries Redis's time forward between readings.
type clock struct {
	// tolerance is how far a reading may be off before it counts as a jump.
	tolerance time.Duration

	mu      sync.Mutex
	reading stamp
	at      time.Time // when it arrived, so that the clock is never ahead
	delay   time.Duration
	jumps   int
}

// set takes a reading that was asked for at sent.
func (c *clock) set(reading stamp, sent time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	passed := time.Duration(reading-c.reading) * time.Millisecond
	if !c.at.IsZero() && (passed < sent.Sub(c.at)-c.tolerance || passed > now.Sub(c.at)+c.delay+c.tolerance) {
		c.jumps++
	}
	c.reading, c.at, c.delay = reading, now, now.Sub(sent)
}

func (c *clock) isSet() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.at.IsZero()
}

// jumped counts the jumps so far, such as a failover to a server with another time.
func (c *clock) jumped() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jumps
}

func (c *clock) stamp(t time.Time) stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reading + t.Sub(c.at).Milliseconds()
}

// localTime returns when s was, on this host's clock. A stamp from the future
// is from before a jump. Its age is unknown, so it counts as stale.
func (n *Node) localTime(s stamp) time.Time {
	now := time.Now()
	age := time.Duration(n.clock.stamp(now)-s) * time.Millisecond
	if age < -n.clock.tolerance {
		age = n.staleAfter()
	}
	return now.Add(-max(age, 0))
}

// Skew returns how far Redis's clock is ahead of this host's, or zero until that
// is known. It is in whole seconds, so that clocks which agree are left alone.
func (n *Node) Skew() time.Duration {
	if !n.clock.isSet() {
		return 0
	}
	now := time.Now()
	return time.UnixMilli(n.clock.stamp(now)).Sub(now).Truncate(time.Second)
}

func (n *Node) readClock(ctx context.Context) error {
	sent := time.Now()
	reading, err := n.run(ctx, clockScript).Int64()
	if err == nil {
		n.clock.set(reading, sent)
	}
	return err
}

func (n *Node) needClock(ctx context.Context) error {
	if n.clock.isSet() {
		return nil
	}
	return n.readClock(ctx)
}
