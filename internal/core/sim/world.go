// Package sim drives cores against a model of hosts, disks and Redis, for tests.
//
// The model does what the daemon's workers do, each piece as a task of its own, in
// any order that they could. After every step it checks the promises. script.go has
// the language in which a test says what happens.
package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

// A World is some hosts with their watchers, and one Redis.
type World struct {
	began, now time.Time
	machines   []*machine
	watchers   []*watcher
	redis      redis
	// config holds the lines of all watchers' config, by their keys, and rules its rules.
	config map[string]string
	rules  []string
	tasks  []*task
	// random, unless nil, picks the next task. Otherwise that is the oldest.
	random  *rand.Rand
	started bool
	// mailDown keeps messages from arriving.
	mailDown bool
	// sequence orders what happens within one instant.
	sequence int64

	record record
	output []string
	// onlyMessages silences note.
	onlyMessages bool
	// Steps counts those of all cores.
	Steps   int
	Traffic Traffic
}

// A task is something that will happen, from a time on and once a condition holds.
type task struct {
	// of is the process whose end calls it off, if any.
	of    *process
	at    time.Time
	ready func() bool
	run   func()
}

// A Broken is a check that has failed. The World panics with it, and Do returns it.
type Broken struct{ Check, Detail string }

func (b *Broken) Error() string { return b.Check + " is broken: " + b.Detail }

func broken(check, format string, args ...any) { panic(&Broken{check, fmt.Sprintf(format, args...)}) }

// New returns a World with no host yet, on a Monday at noon.
func New() *World {
	noon := time.Date(2027, 1, 11, 12, 0, 0, 0, time.Local)
	return &World{
		began: noon, now: noon, redis: newRedis(), record: newRecord(),
		config: map[string]string{"notifiers": `notifiers: {mail: {type: command, command: "true"}}`},
	}
}

func (w *World) printf(format string, args ...any) {
	w.output = append(w.output, fmt.Sprintf(format, args...))
}

// note prints what happens on a host, with the time since the start.
func (w *World) note(host, format string, args ...any) {
	if w.onlyMessages {
		return
	}
	since := w.now.Sub(w.began) / time.Second
	stamp := fmt.Sprintf("%02d:%02d", since/60, since%60)
	if len(w.watchers) > 1 {
		stamp += " " + host
	}
	w.printf("%s %s", stamp, fmt.Sprintf(format, args...))
}

func (w *World) next() int64 {
	w.sequence++
	return w.sequence
}

// chance is never true unless the order is random.
func (w *World) chance(oneIn int) bool { return w.random != nil && w.random.IntN(oneIn) == 0 }

func (w *World) soon(of *process, run func()) { w.tasks = append(w.tasks, &task{of: of, run: run}) }

func (w *World) at(of *process, t time.Time, run func()) {
	w.tasks = append(w.tasks, &task{of: of, at: t, run: run})
}

func (w *World) when(of *process, ready func() bool, run func()) {
	w.tasks = append(w.tasks, &task{of: of, ready: ready, run: run})
}

// runOne does one of the things that can happen now, and reports whether there was any.
func (w *World) runOne() bool {
	w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool { return t.run == nil || t.of != nil && !t.of.alive })
	var choices []func()
	for _, x := range w.watchers {
		if choices = x.appendChoices(choices); w.random == nil && len(choices) > 0 {
			break
		}
	}
	for _, t := range w.tasks {
		if w.random == nil && len(choices) > 0 {
			break
		}
		if !t.at.After(w.now) && (t.ready == nil || t.ready()) {
			choices = append(choices, func() {
				run := t.run
				t.run = nil
				run()
			})
		}
	}
	switch {
	case len(choices) == 0:
		return false
	case w.random == nil:
		choices[0]()
	default:
		choices[w.random.IntN(len(choices))]()
	}
	return true
}

// settle runs until nothing more can happen without time passing.
func (w *World) settle() {
	for count := 0; w.runOne(); count++ {
		if count > 5_000*len(w.watchers)+20_000 {
			broken("progress", "the watchers never come to rest")
		}
	}
}

// wait lets time pass, while all goes on as it should.
func (w *World) wait(d time.Duration) {
	for end := w.now.Add(d); ; {
		if w.settle(); !w.now.Before(end) {
			return
		}
		next := end
		for _, t := range w.tasks {
			if t.at.After(w.now) {
				next = effect.Earliest(next, t.at)
			}
		}
		for _, x := range w.watchers {
			if x.up() {
				next = effect.Earliest(next, x.wake)
			}
		}
		w.now = next
	}
}
