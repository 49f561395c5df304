package outbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func TestAFlappingRuleEndsInOneDigest(t *testing.T) {
	run(t, people, func(r *rig) {
		r.flap(100, time.Second)
		r.wantTries(0, 1, 2, 3, 4)
		r.add(event.Event{Type: event.GPULost, Message: "GPU 3 is lost"})
		r.request(fired("flappy"))
		r.wantHeadlines(5, "gpu01: GPU 3 is lost", "gpu01: flappy fired")

		r.pass(10 * time.Second)
		at := func(seconds time.Duration) string { return r.start.Add(seconds * time.Second).Format(time.TimeOnly) }
		r.wantHeadlines(7, "gpu01: digest of 95 messages over 1m34s, latest first")
		want := fmt.Sprintf("\n%s flappy resolved (48 times)\n%s flappy fired (47 times)", at(99), at(98))
		if got := r.seen().sent[7].Text; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
		r.wantEnded(0)

		r.pass(time.Hour)
		r.flap(2, 0)
		r.wantHeadlines(8, "gpu01: flappy fired", "gpu01: flappy resolved")
	})
}

func TestTheDigestsOfALongStormGrowRare(t *testing.T) {
	for _, gap := range []time.Duration{5 * time.Second, 90 * time.Second} {
		run(t, people, func(r *rig) {
			r.flap(int(4*time.Hour/gap), gap)
			r.pass(30 * time.Minute)
			if got := len(r.seen().sent); got < 5+8 || got > 5+12 {
				t.Errorf("4 hours of flapping every %v gave %d messages", gap, got)
			}
			r.wantEnded(0)
		})
	}
}

func TestARuleThatIsMerelyBusyIsNeverHeldBack(t *testing.T) {
	run(t, people, func(r *rig) {
		for i := range 50 {
			r.add(fired("free"))
			r.wantHeadlines(i, "gpu01: free fired")
			r.pass(6 * time.Minute)
		}
	})
}

func TestALongOutageEndsInOneDigestForEachRecipient(t *testing.T) {
	run(t, people, func(r *rig) {
		r.fail(errDown)
		r.add(event.Event{Type: event.GPULost, Message: "GPU 3 is lost"})
		for job := 1; job <= 100; job++ {
			r.add(succeeded(job))
			r.add(fired("private"), "bob")
			r.pass(time.Minute)
		}
		r.fail(nil)
		r.pass(time.Hour)
		r.wantEnded(0)

		sent := r.seen().sent
		if len(sent) != 2 {
			t.Fatalf("sent %d messages", len(sent))
		}
		for _, m := range sent {
			wants := []string{"digest of 101 messages", "job 100 succeeded", "GPU 3 is lost", "and 81 more"}
			if forBob := len(m.To) > 0; forBob != strings.Contains(m.Text, "private") {
				t.Errorf("%q got %s", m.To, m.Text)
			} else if forBob {
				wants = []string{"private fired (100 times)"}
			}
			for _, want := range wants {
				if !strings.Contains(m.Text, want) {
					t.Errorf("%q is missing from %s", want, m.Text)
				}
			}
		}
	})
}

func TestAShortBacklogGoesOutAsItIs(t *testing.T) {
	run(t, people, func(r *rig) {
		r.fail(errDown)
		r.flap(3, time.Second)
		r.fail(nil)
		r.pass(time.Minute)
		r.wantHeadlines(0, "gpu01: flappy fired", "gpu01: flappy resolved", "gpu01: flappy fired")
	})
}

func TestABacklogFromBeforeARestartIsOneDigest(t *testing.T) {
	run(t, people, func(r *rig) {
		items := []model.Delivery{r.item(fired("stale"))}
		r.pass(23 * time.Hour)
		for i := range 30 {
			items = append(items, r.item(fired(fmt.Sprint("rule", i%3))))
		}
		r.pass(2 * time.Hour)
		for _, item := range items {
			r.Add(item)
			r.pass(time.Millisecond)
		}
		r.pass(time.Second)
		r.wantHeadlines(0, "(late, from 2h ago) gpu01: digest of 30 messages, latest first")
		r.wantEnded(1)
	})
}

func TestRemindersAreNoStormUnlessTheyPileUp(t *testing.T) {
	run(t, people, func(r *rig) {
		remind := func() {
			for i := range 30 {
				r.request(event.Event{Type: event.RuleRepeated, Rule: "hot", Message: fmt.Sprint("reminder ", i)})
				r.pass(time.Second)
			}
		}
		remind()
		r.wantHeadlines(30)

		r.fail(errDown)
		for range 5 {
			r.request(fired("warning"))
		}
		remind()
		r.fail(nil)
		r.pass(time.Hour)
		r.wantHeadlines(30, append(slices.Repeat([]string{"gpu01: warning fired"}, 5), "gpu01: reminder 29")...)
		r.wantEnded(0)
	})
}

func TestAProgramGetsEveryDistinctEvent(t *testing.T) {
	run(t, program, func(r *rig) {
		for job := range 50 {
			r.add(succeeded(job))
			reaction := r.item(fired("on-xid", 0))
			reaction.State = false
			r.Add(reaction)
		}
		r.pass(0)
		r.wantHeadlines(100)

		r.fail(errDown)
		for job := range 50 {
			r.add(succeeded(job))
		}
		r.fail(nil)
		r.pass(time.Second)
		var want []string
		for job := range 50 {
			want = append(want, fmt.Sprintf("gpu01: job %d succeeded", job))
		}
		r.wantHeadlines(100, want...)
	})
}

func TestAProgramGetsTheLatestStateOfAFlappingRule(t *testing.T) {
	run(t, program, func(r *rig) {
		r.flap(100, 100*time.Millisecond)
		r.pass(10 * time.Second)
		r.wantHeadlines(20, "gpu01: flappy resolved")
		if m := r.seen().sent[20]; m.Folded != 79 || m.Event.Type != event.RuleResolved {
			t.Errorf("got %+v", m)
		}
		r.wantEnded(0)
	})
}

func TestAHeldStateNeverOvertakesALaterOne(t *testing.T) {
	run(t, program, func(r *rig) {
		r.flap(30, 0)
		r.add(fired("flappy", 0, 1))
		r.wantHeadlines(20, "gpu01: flappy resolved", "gpu01: flappy fired")
	})
}
