package chaos

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

const clockConfig = `
history: {every: 10s}
notifiers: {me: {type: webhook, url: "http://127.0.0.1/replaced"}}
rules:
  - {name: hold, when: util < 10, for: 1m, cooldown: 10m, do: [{notify: me}]}
  - {name: window, when: 'max_over(util, 1m) < 10', cooldown: 10m, do: [{notify: me}]}
`

// A clockRig is a watcher whose samples are dated by a clock that can be set. The
// time that really passes is the bubble's.
type clockRig struct {
	t    *testing.T
	dir  string
	stop func()

	mu      sync.Mutex
	offset  time.Duration
	util    float64
	samples int
	sent    []string
	events  []string
}

func (r *clockRig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *clockRig) Send(_ context.Context, m notify.Message) error {
	r.set(func() { r.sent = append(r.sent, m.Event.Rule) })
	return nil
}

func (r *clockRig) sample() (s *sampler.Snapshot) {
	r.set(func() {
		r.samples++
		s = &sampler.Snapshot{Time: time.Now().Add(r.offset), GPUs: []sampler.GPU{card(0, r.util)}}
	})
	return s
}

func (r *clockRig) start() {
	cfg := parse(r.t, clockConfig)
	cfg.Notifiers["me"] = config.Notifier{Type: "webhook", Notifier: r}
	_, r.stop = embed(r.t, r.dir, cfg, r.sample, func(e event.Event) { r.set(func() { r.events = append(r.events, e.ID) }) })
}

// pass lets time go by at a utilization. In it, each rule must send so many messages.
func (r *clockRig) pass(d time.Duration, util float64, messages int, story string) {
	r.t.Helper()
	r.set(func() { r.util, r.samples, r.sent = util, 0, nil })
	time.Sleep(d)
	synctest.Wait()
	r.set(func() {
		slices.Sort(r.sent)
		if want := slices.Concat(slices.Repeat([]string{"hold"}, messages), slices.Repeat([]string{"window"}, messages)); !slices.Equal(r.sent, want) {
			r.t.Errorf("%s: sent %q, want %q", story, r.sent, want)
		}
		if seconds := int(d.Seconds()); r.samples < seconds-1 || r.samples > seconds+5 {
			r.t.Errorf("%s: %d samples in %d seconds", story, r.samples, seconds)
		}
	})
}

func TestJumpsOfTheClock(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, by := range []time.Duration{30 * time.Second, time.Hour, year, -30 * time.Second, -time.Hour, -year} {
		t.Run(by.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The clock stays ahead of the bubble's, or every hold would seem overdue to the timers.
				r := &clockRig{t: t, dir: t.TempDir(), offset: 10 * year, util: 90}
				jump := func() { r.set(func() { r.offset += by }) }
				began := time.Now()
				r.start()
				r.pass(70*time.Second, 90, 0, "while it is busy")
				r.pass(40*time.Second, 0, 0, "in the hold")
				jump()
				r.pass(15*time.Second, 0, 0, "55 s into the hold, with a jump in it")
				r.pass(time.Minute, 0, 1, "once it has held")
				jump()
				r.pass(2*time.Minute, 0, 0, "after a jump while it fires")
				r.stop()
				jump()
				r.start()
				r.pass(2*time.Minute, 0, 0, "after a jump while no watcher ran")
				r.pass(10*time.Second, 90, 0, "busy again")
				r.pass(10*time.Minute, 0, 1, "free again, for the length of a cooldown")
				r.stop()
				r.checkHistory(int(time.Since(began) / (10 * time.Second)))
			})
		})
	}
}

func (r *clockRig) checkHistory(wantSamples int) {
	samples, events := 0, []string{}
	for record, err := range history.Read(paths.History(r.dir), history.Query{Samples: true, Events: true}) {
		switch {
		case err != nil:
			r.t.Error(err)
		case record.Sample != nil:
			samples++
		default:
			events = append(events, record.Event.ID)
		}
	}
	slices.Sort(events)
	if slices.Sort(r.events); samples < wantSamples || !slices.Equal(events, r.events) {
		r.t.Errorf("the history has %d samples and the events %q; want %d and %q", samples, events, wantSamples, r.events)
	}
}
