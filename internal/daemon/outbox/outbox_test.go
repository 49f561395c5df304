package outbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/notify"
)

var people, program = notify.Traits{}, notify.Traits{Program: true}

func (r *rig) wantTries(seconds ...time.Duration) {
	r.t.Helper()
	if got := r.seen().tries; !slices.EqualFunc(got, seconds, func(a, b time.Duration) bool { return a == b*time.Second }) {
		r.t.Errorf("tried at %v, want at seconds %d", got, seconds)
	}
}

func TestRetriesBackOffAndALateMessageSaysSo(t *testing.T) {
	run(t, people, func(r *rig) {
		r.fail(errDown)
		r.add(fired("free"))
		r.pass(3 * time.Minute)
		r.fail(nil)
		r.pass(time.Hour)
		r.wantTries(0, 1, 3, 7, 15, 31, 63, 123, 183)
		r.wantHeadlines(0, "(late, from 3m3s ago) gpu01: free fired")
		r.wantEnded(0)
		if got := r.seen().results; len(got) != 2 || !got[0].FirstFailure || !errors.Is(got[0].Err, errDown) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestEachOutageIsToldOnce(t *testing.T) {
	run(t, people, func(r *rig) {
		for outage := 1; outage <= 2; outage++ {
			r.fail(errDown)
			for _, to := range []string{"alice", "bob", "alice"} {
				r.add(fired("free"), to)
				r.pass(time.Minute)
			}
			r.fail(nil)
			r.pass(time.Hour)
			if got := r.firstFailures(); got != outage {
				t.Errorf("told %d times of %d outages", got, outage)
			}
		}
	})
}

func TestRetryAfterHoldsForAllRecipientsAndOverAReload(t *testing.T) {
	run(t, people, func(r *rig) {
		r.fail(notify.RetryAfter(errDown, 10*time.Minute))
		r.add(fired("a"))
		r.fail(nil)
		r.add(fired("b"), "bob")
		r.SetNotifiers(map[string]notify.Notifier{"lab": r})
		r.pass(time.Hour)
		r.wantTries(0, 600, 600)
	})
}

func TestPace(t *testing.T) {
	run(t, notify.Traits{Gap: 4 * time.Second}, func(r *rig) {
		for _, rule := range strings.Fields("a b c d e f g") {
			r.add(fired(rule))
		}
		r.pass(time.Minute)
		r.wantTries(0, 0, 0, 0, 4, 8, 12)
	})
}

func TestAHungNotifierDelaysNoOther(t *testing.T) {
	run(t, people, func(r *rig) {
		hung := &rig{start: r.start, answer: hang}
		r.SetNotifiers(map[string]notify.Notifier{"lab": r, "hung": hung})
		item := r.item(fired("a"))
		item.Notifier = "hung"
		r.Add(item)
		r.add(fired("b"))
		r.wantHeadlines(0, "gpu01: b fired")
		r.pass(40 * time.Second)
		hung.t = t
		hung.wantTries(0, 31)
	})
}

func TestGivingUp(t *testing.T) {
	for want, story := range map[string]func(*rig){
		"refused": func(r *rig) {
			r.fail(notify.Permanent(errors.New("refused")))
			r.pass(time.Second)
		},
		"gave up after 1d: down": func(r *rig) { r.pass(24 * time.Hour) },
		"the notifier is not in the config": func(r *rig) {
			r.SetNotifiers(nil)
			r.pass(0)
		},
	} {
		run(t, people, func(r *rig) {
			r.fail(errDown)
			r.add(fired("a"))
			story(r)
			r.wantEnded(1)
			if got := r.seen().results[1].Err; got.Error() != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestANotifierThatLeavesAndReturns(t *testing.T) {
	run(t, people, func(r *rig) {
		r.flap(8, 0)
		r.SetNotifiers(nil)
		r.add(fired("lost"))
		r.SetNotifiers(map[string]notify.Notifier{"lab": r})
		r.add(fired("back"))
		r.wantHeadlines(5, "gpu01: back fired")
		r.wantEnded(3 + 1)
	})
}

func TestAMendedConfigIsTriedAtOnce(t *testing.T) {
	run(t, people, func(r *rig) {
		r.fail(errDown)
		r.add(fired("a"))
		r.pass(40 * time.Second)
		mended := &rig{t: t, start: r.start}
		mended.fail(nil)
		r.SetNotifiers(map[string]notify.Notifier{"lab": mended})
		r.pass(0)
		mended.wantTries(40)
	})
}

func TestOneFullMailboxHoldsUpNobodyElseEvenOverARestart(t *testing.T) {
	run(t, people, func(r *rig) {
		var toAlice []string
		r.answerWith(func(_ context.Context, m notify.Message) error {
			if slices.Contains(m.Reached, "alice") {
				return errDown
			}
			toAlice = append(toAlice, m.Event.Rule)
			return &notify.SendError{Err: errDown, Reached: []string{"alice"}}
		})
		r.add(fired("a"))
		r.pass(time.Minute)
		r.add(fired("b"))
		r.Close()
		if !slices.Equal(toAlice, []string{"a", "b"}) || r.firstFailures() != 1 {
			t.Errorf("alice got %q, and the failure was told %d times", toAlice, r.firstFailures())
		}

		next := newRig(t, people)
		defer next.Close()
		for _, result := range r.seen().results {
			var stored model.Delivery
			data, _ := json.Marshal(result.Item)
			if err := json.Unmarshal(data, &stored); err != nil {
				t.Fatal(err)
			}
			next.Add(stored)
		}
		next.pass(time.Second)
		sent := next.seen().sent
		if len(sent) != 2 || !slices.Equal(sent[0].Reached, []string{"alice"}) || sent[0].ID != "1" {
			t.Errorf("got %+v", sent)
		}
	})
}

func TestCloseLetsATryFinishButCutsOffAHang(t *testing.T) {
	run(t, people, func(r *rig) {
		r.answerWith(func(context.Context, notify.Message) error {
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		r.add(fired("a"))
		r.Close()
		r.wantEnded(0)
	})
	run(t, people, func(r *rig) {
		r.answerWith(hang)
		r.add(fired("a"))
		r.Close()
		r.add(fired("b"))
		if took, results := time.Since(r.start), r.seen().results; took != time.Second || len(results) > 0 {
			t.Errorf("took %v, and reported %+v", took, results)
		}
	})
}

func TestAddNeverWaitsForReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan outbox.Result)
		o := outbox.New(func(r outbox.Result) { results <- r })
		defer o.Close()
		for _, id := range []string{"1", "2"} {
			o.Add(model.Delivery{ID: id, Notifier: "unknown"})
		}
		if a, b := <-results, <-results; a.Item.ID != "1" || b.Status != outbox.Failed {
			t.Errorf("got %+v and %+v", a, b)
		}
	})
}

func TestAFullQueueDropsTheOldestButNoWarning(t *testing.T) {
	run(t, people, func(r *rig) {
		r.answerWith(hang)
		r.add(fired("in flight"))
		r.request(fired("warning"))
		for job := range 10_004 {
			r.Add(r.item(succeeded(job + 1)))
		}
		r.fail(nil)
		r.pass(time.Minute)
		r.wantEnded(5)
		for i, result := range r.seen().results[:5] {
			if result.Status != outbox.Failed || result.Item.Message.Event.Job != int64(i+1) {
				t.Errorf("got %+v", result)
			}
		}
	})
}

func TestEveryItemEndsOnceWhateverHappens(t *testing.T) {
	for seed := range uint64(12) {
		run(t, notify.Traits{Program: seed%2 == 0, Gap: time.Duration(seed%3) * time.Second}, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			faults := []error{nil, nil, errDown, notify.Permanent(errDown), notify.RetryAfter(errDown, time.Hour),
				&notify.SendError{Err: errDown, Reached: []string{"alice"}}}
			for range 150 {
				switch n := random.IntN(100); {
				case n < 30:
					r.add(fired("a", random.IntN(2)), []string{"alice", "bob"}[:random.IntN(3)]...)
				case n < 50:
					r.add(succeeded(n))
				case n < 60:
					r.request(event.Event{Type: event.RuleRepeated, Rule: "a"})
				case n < 70:
					r.fail(faults[random.IntN(len(faults))])
				case n < 72:
					r.SetNotifiers(nil)
					r.SetNotifiers(map[string]notify.Notifier{"lab": r})
				default:
					r.pass(time.Second << random.IntN(9))
				}
			}
			r.fail(nil)
			r.pass(2 * time.Hour)

			reported := 0
			for _, m := range r.seen().sent {
				reported += 1 + m.Folded
			}
			r.wantEnded(r.added - reported)
		})
	}
}
