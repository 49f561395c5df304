package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/notify"
)

var errDown = errors.New("down")

// A rig is an Outbox with one notifier, "lab", on synctest's clock.
type rig struct {
	*outbox.Outbox
	t      *testing.T
	traits notify.Traits
	start  time.Time
	added  int

	mu      sync.Mutex
	answer  func(context.Context, notify.Message) error
	tries   []time.Duration // since the start
	sent    []notify.Message
	results []outbox.Result
}

func run(t *testing.T, traits notify.Traits, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, traits)
		defer r.Close()
		story(r)
	})
}

func newRig(t *testing.T, traits notify.Traits) *rig {
	r := &rig{t: t, traits: traits, start: time.Now()}
	r.Outbox = outbox.New(func(result outbox.Result) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.results = append(r.results, result)
	})
	r.fail(nil)
	r.SetNotifiers(map[string]notify.Notifier{"lab": r})
	return r
}

func (r *rig) Traits() notify.Traits { return r.traits }

func (r *rig) Send(ctx context.Context, m notify.Message) error {
	r.mu.Lock()
	r.tries = append(r.tries, time.Since(r.start))
	answer := r.answer
	r.mu.Unlock()
	err := answer(ctx, m)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sent = append(r.sent, m)
	}
	return err
}

func (r *rig) answerWith(answer func(context.Context, notify.Message) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *rig) fail(err error) {
	r.answerWith(func(context.Context, notify.Message) error { return err })
}

func hang(ctx context.Context, _ notify.Message) error {
	<-ctx.Done()
	return ctx.Err()
}

// pass lets time pass, and the outbox come to rest.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) item(e event.Event, to ...string) model.Delivery {
	r.added++
	e.Host, e.Time = "gpu01", time.Now()
	m := notify.Compose(e)
	m.To = to
	return model.Delivery{ID: fmt.Sprint(r.added), Notifier: "lab", Message: m, Created: time.Now(), State: e.Rule != ""}
}

func (r *rig) add(e event.Event, to ...string) {
	r.Add(r.item(e, to...))
	synctest.Wait()
}

func (r *rig) request(e event.Event) {
	item := r.item(e)
	item.Requested = true
	r.Add(item)
	synctest.Wait()
}

// flap fires and resolves a rule in turn, n times in all.
func (r *rig) flap(n int, gap time.Duration) {
	for i := range n {
		if i%2 == 0 {
			r.add(fired("flappy", 0))
		} else {
			r.add(resolved("flappy", 0))
		}
		r.pass(gap)
	}
}

func fired(rule string, gpus ...int) event.Event {
	return event.Event{Type: event.RuleFired, Rule: rule, GPUs: gpus, Message: rule + " fired"}
}

func resolved(rule string, gpus ...int) event.Event {
	return event.Event{Type: event.RuleResolved, Rule: rule, GPUs: gpus, Message: rule + " resolved"}
}

func succeeded(job int) event.Event {
	return event.Event{Type: event.JobSucceeded, Job: int64(job), Message: fmt.Sprintf("job %d succeeded", job)}
}

// seen is what a rig has recorded so far.
type seen struct {
	tries   []time.Duration
	sent    []notify.Message
	results []outbox.Result
}

func (r *rig) seen() seen {
	r.mu.Lock()
	defer r.mu.Unlock()
	return seen{slices.Clone(r.tries), slices.Clone(r.sent), slices.Clone(r.results)}
}

// wantHeadlines checks the first lines of the messages from the nth on.
func (r *rig) wantHeadlines(n int, want ...string) {
	r.t.Helper()
	var got []string
	for _, m := range r.seen().sent {
		line, _, _ := strings.Cut(m.Text, "\n")
		got = append(got, line)
	}
	if len(got) < n || !slices.Equal(got[n:], want) {
		r.t.Fatalf("sent %q\nwant %d and then %q", got, n, want)
	}
}

// wantEnded checks that each item has ended exactly once, and how many failed.
func (r *rig) wantEnded(failed int) {
	r.t.Helper()
	ends, count := map[string]bool{}, map[outbox.Status]int{}
	for _, result := range r.seen().results {
		if ends[result.Item.ID] {
			r.t.Fatalf("item %s has a result after its end", result.Item.ID)
		}
		ends[result.Item.ID] = result.Status != outbox.Delayed
		count[result.Status]++
	}
	if count[outbox.Failed] != failed || count[outbox.Delivered] != r.added-failed {
		r.t.Errorf("%d items ended as %v, want %d failed", r.added, count, failed)
	}
}

func (r *rig) firstFailures() (n int) {
	for _, result := range r.seen().results {
		if result.FirstFailure {
			n++
		}
	}
	return n
}
