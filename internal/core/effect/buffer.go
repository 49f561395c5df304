package effect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Events holds each event until the history has it.
const Events = Table[event.Event]("events")

// A Buffer gathers what the parts of the core decide. It is also their clock and
// their source of ids.
type Buffer struct {
	now        time.Time
	host, seed string
	ids        int64
	// by is the person whose request is being carried out, if any.
	by string

	writes map[address][]byte
	// urgent is unset while the writes can wait for a later commit.
	urgent bool
	// failure is why the last commit failed.
	failure error

	ready, afterCommit, afterTry []Effect
	// awaited is set if someone waits for the commit.
	awaited bool
	raised  []event.Event
}

type address struct{ table, key string }

// NewBuffer returns one whose ids follow from seed, which must differ for each run.
func NewBuffer(host, seed string) *Buffer {
	return &Buffer{host: host, seed: seed, writes: map[address][]byte{}}
}

// SetTime begins a step.
func (b *Buffer) SetTime(now time.Time) { b.now = now }

// Now returns the time of this step.
func (b *Buffer) Now() time.Time { return b.now }

// Due reports whether a time has come. The zero time never does.
func (b *Buffer) Due(t time.Time) bool { return !t.IsZero() && !b.now.Before(t) }

// NewID returns an id for a lease, an event or a message.
func (b *Buffer) NewID() string {
	b.ids++
	sum := sha256.Sum256(fmt.Append(nil, b.seed, " ", b.ids))
	return hex.EncodeToString(sum[:model.IDBytes])
}

// Do asks for an effect that depends on no write.
func (b *Buffer) Do(e Effect) { b.ready = append(b.ready, e) }

// AfterCommit asks for an effect once all that has been decided so far is durable.
func (b *Buffer) AfterCommit(e Effect) {
	b.afterCommit = append(b.afterCommit, e)
	b.CommitNow()
}

// AfterTry asks for an effect after the next commit, even if that fails. That may
// repeat it after a crash, and keeps a full disk from silencing its own alarm.
func (b *Buffer) AfterTry(e Effect) { b.afterTry = append(b.afterTry, e) }

// Reply answers a request after the next commit, or with that commit's failure.
func (b *Buffer) Reply(r Reply) {
	b.AfterTry(r)
	b.Await()
}

// Logf asks for a Log.
func (b *Buffer) Logf(format string, args ...any) { b.Do(Log{Text: fmt.Sprintf(format, args...)}) }

// ActFor puts a person's name on all events until done is called. A step does so for
// each request, and a part for what a request has left to be finished later.
func (b *Buffer) ActFor(name string) (done func()) {
	before := b.by
	b.by = name
	return func() { b.by = before }
}

// By returns the name that was given to ActFor, or "".
func (b *Buffer) By() string { return b.by }

// Complete gives an event its id, time and host, and says who asked for it.
func (b *Buffer) Complete(e event.Event) event.Event {
	// Also a rule's, which bears its sample's time: on one clock, the history is in order.
	e.ID, e.Time = b.NewID(), b.now
	if e.Host == "" {
		e.Host = b.host
	}
	e.By = cmp.Or(e.By, b.by)
	if by := "by " + e.By; e.By != "" && e.By != e.User && !strings.Contains(e.Message, by) {
		e.Message += " (" + by + ")"
	}
	return e
}

// Record sends an event to the history. It is committed with what caused it, so a
// crash cannot lose one without the other.
func (b *Buffer) Record(e event.Event) event.Event {
	e = b.Complete(e)
	Events.Put(b, e.ID, e)
	b.AfterTry(Publish{Event: e})
	return e
}

// Raise records an event, and lets rules react to it.
func (b *Buffer) Raise(e event.Event) event.Event {
	e = b.Record(e)
	b.raised = append(b.raised, e)
	return e
}

// RaiseSaved is Raise for an event that is in Events already.
func (b *Buffer) RaiseSaved(e event.Event) {
	b.Do(Publish{Event: e})
	b.raised = append(b.raised, e)
}

// TakeRaised returns the events that rules have yet to see.
func (b *Buffer) TakeRaised() []event.Event { return Take(&b.raised) }

// Commit asks for a commit, which may be put off for a moment.
func (b *Buffer) Commit() { b.urgent = true }

// Await keeps a commit, if one has been asked for, from being put off.
func (b *Buffer) Await() { b.awaited = true }

// CommitNow asks for a commit that is not put off.
func (b *Buffer) CommitNow() { b.urgent, b.awaited = true, true }

// Pending reports whether a commit has been asked for, and whether someone waits for it.
func (b *Buffer) Pending() (asked, awaited bool) { return b.urgent, b.awaited }

// Failure returns why the last commit failed, or nil.
func (b *Buffer) Failure() error { return b.failure }

// Writes returns all that is not durable yet. Committed must follow.
func (b *Buffer) Writes() []Write {
	writes := make([]Write, 0, len(b.writes))
	for at, value := range b.writes {
		writes = append(writes, Write{at.table, at.key, value})
	}
	return writes
}

// Committed takes the outcome of committing Writes, and lets go of what waited for it.
func (b *Buffer) Committed(err error) {
	b.failure, b.urgent = err, false
	if err == nil {
		b.writes = map[address][]byte{}
		b.ready = append(b.ready, Take(&b.afterCommit)...)
	}
	b.SkipCommit()
}

// SkipCommit lets go of what waited for a try, when there is nothing to try.
func (b *Buffer) SkipCommit() {
	b.awaited = false
	for _, e := range Take(&b.afterTry) {
		if r, ok := e.(Reply); ok && r.Err == nil && b.failure != nil {
			e = Reply{Call: r.Call, Err: model.Unavailable.Errorf("this takes effect only once the state can be saved: %v", b.failure)}
		}
		b.Do(e)
	}
}

// TakeReady returns the effects that are to be carried out now, in order.
func (b *Buffer) TakeReady() []Effect { return Take(&b.ready) }

// Take empties a list, and returns what it held.
func Take[T any](list *[]T) []T {
	taken := *list
	*list = nil
	return taken
}

// Earliest returns the first of some times. It takes the zero time for never.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}
