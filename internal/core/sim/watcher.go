package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A watcher is the model of a daemon: a core, its disk, and what its workers hold.
type watcher struct {
	*World
	id      string
	machine *machine
	inFleet bool

	disk     effect.Stored
	diskFull bool
	// foldersFail keeps jobs' folders from being made.
	foldersFail bool
	// published holds the ids of the events in its history.
	published map[string]bool
	// buttons are those of its latest message.
	buttons []notify.Button
	// attempts are the jobs' folders.
	attempts map[attemptKey]*attempt
	// crashIn counts down the writes and effects until it is killed. Zero is never.
	crashIn int

	life
}

// life is all that a crash loses.
type life struct {
	process *process
	state   *core.State
	cfg     *config.Config
	inputs  []core.Input
	wake    time.Time
	// effects wait for the launcher, which takes them in order.
	effects []effect.Effect
	leases  map[string]*lease
	calls   map[effect.Call]func(effect.Reply)
	// seen is what the core was last told of the GPUs, and watched the processes on them.
	seen    sighting
	watched map[*process]bool
	// left holds, by UUID, the sequence number at which its last job was found to have ended.
	left map[string]int64
	fleetLife
}

var errDiskFull = errors.New("no space left on device")

func (x *watcher) up() bool { return x.process != nil && x.process.alive }

func (x *watcher) note(format string, args ...any) { x.World.note(x.id, format, args...) }

func (x *watcher) readConfig() (*config.Config, error) {
	lines := append(slices.Sorted(maps.Values(x.config)), "host: "+x.machine.name)
	if len(x.rules) > 0 {
		lines = append(lines, "rules: ["+strings.Join(x.rules, ", ")+"]")
	}
	return config.Parse("/config.yaml", []byte(strings.Join(lines, "\n")))
}

func (x *watcher) start() error {
	cfg, err := x.readConfig()
	if err != nil || x.up() {
		return err
	}
	x.life = life{
		process: x.machine.spawn("root", "gpuwatch", nil), cfg: cfg, wake: x.now,
		leases: map[string]*lease{}, calls: map[effect.Call]func(effect.Reply){}, watched: map[*process]bool{}, left: map[string]int64{},
	}
	setup := core.Setup{
		Self:   model.Watcher{ID: x.id, Host: x.machine.name, User: userNamed("root"), Process: x.process.id},
		Config: cfg, Seed: fmt.Sprint(x.id, x.next()), Cores: 2, InFleet: x.inFleet,
	}
	if x.inFleet {
		setup.Guards = []core.Guard{{Key: "store.redis", Name: "store.redis"}}
		x.join()
	}
	if x.state, err = core.New(x.now, setup, x.disk); err != nil {
		return err
	}
	if x.state.Learning() {
		x.post(core.HistoryLearned{})
	}
	return effect.Events.Each(x.disk, x.publish)
}

// crash also ends the supervisors that have had no order.
func (x *watcher) crash() {
	if !x.up() {
		return
	}
	x.process.alive, x.crashIn = false, 0
	for _, l := range x.leases {
		if l.ready != nil {
			l.ready.alive = false
		}
	}
}

// survives passes a point at which it may be killed.
func (x *watcher) survives() bool {
	if x.crashIn--; x.crashIn == 0 {
		x.note("(the watcher is killed)")
		x.crash()
	}
	return x.up()
}

func (x *watcher) post(in core.Input) { x.inputs = append(x.inputs, in) }

// call posts a request, whose reply goes to done unless the watcher dies first.
func (x *watcher) call(input func(effect.Call) core.Input, done func(effect.Reply)) {
	call := effect.Call(x.next())
	x.calls[call] = done
	x.post(input(call))
}

func (x *watcher) appendChoices(choices []func()) []func() {
	if x.up() && len(x.effects) > 0 {
		choices = append(choices, func() {
			e := x.effects[0]
			x.effects = x.effects[1:]
			x.launch(e)
		})
	}
	if x.up() && (len(x.inputs) > 0 || !x.wake.After(x.now)) {
		choices = append(choices, x.step)
	}
	return choices
}

// step is the daemon's loop.
func (x *watcher) step() {
	for inputs := effect.Take(&x.inputs); ; {
		x.noteInputs(inputs)
		out := x.state.Step(x.now, inputs...)
		x.Steps++
		x.wake = out.Wake
		for _, e := range out.Effects {
			if !x.survives() {
				return
			}
			x.do(e)
		}
		if x.checkState(); !out.Commit {
			return
		}
		err := errDiskFull
		if !x.diskFull && x.survives() {
			err = nil
			for _, write := range out.Writes {
				x.disk.Apply(write)
			}
		}
		if !x.survives() {
			return
		}
		inputs = []core.Input{core.Committed{Err: err}}
	}
}

func (x *watcher) do(e effect.Effect) {
	switch e := e.(type) {
	case effect.Reply:
		done := x.calls[e.Call]
		if done == nil {
			broken("one reply", "call %d is answered twice", e.Call)
		}
		delete(x.calls, e.Call)
		done(e)
	case effect.Sample:
		x.soon(x.process, func() { x.sample(e) })
	case effect.Publish:
		x.publish(e.Event)
	case effect.Log:
		x.note("log: %s", e.Text)
	case effect.Send:
		x.when(x.process, func() bool { return !x.mailDown }, func() { x.send(e.Delivery) })
	case effect.RunHook:
		x.soon(x.process, func() {
			x.note("(the hook of %s runs)", e.Event.Rule)
			x.post(core.HookEnded{Rule: e.Event.Rule})
		})
	case effect.Summarize:
		x.at(x.process, x.now.Add(2*time.Second), func() { x.post(core.Summarized{Order: e.Order}) })
	case effect.Stop:
		x.soon(x.process, func() { x.stop(e.Stop) })
	case effect.WatchAlerts:
		for _, id := range e.Processes {
			p := x.machine.find(id)
			x.when(x.process, func() bool { return !p.alive }, func() { x.post(core.ProcessEnded{Process: id}) })
		}
	case effect.UseConfig:
		x.cfg = e.Config
	case effect.RecordSample, effect.RemoveFolders:
	case effect.SyncGuards, effect.Post, effect.Listen, effect.Invite, effect.Vet, effect.Bid, effect.Inquire, effect.Report, effect.Survey:
		x.useRedis(e)
	case effect.Claim:
		x.checkClaim(e)
		x.effects = append(x.effects, e)
	default:
		x.effects = append(x.effects, e)
	}
}

func (x *watcher) publish(e event.Event) {
	if !x.published[e.ID] {
		x.published[e.ID] = true
		x.record.published(x, e)
		x.note("%s: %s", e.Type, e.Message)
	}
	x.post(core.Published{IDs: []string{e.ID}})
}

func (x *watcher) send(d model.Delivery) {
	x.record.arrived(x, d)
	x.buttons = d.Message.Buttons
	x.showMessage(d)
	x.post(core.Delivered{Delivery: d})
}

// sample reads the driver now. The core hears of it later.
func (x *watcher) sample(e effect.Sample) {
	m := x.machine
	in := m.sample(x.now)
	if e.Skip {
		in = core.Sampled{Err: errors.New("the driver has been released")}
	}
	for index, c := range m.cards {
		for _, uuid := range c.devices() {
			if user, locked := m.lockedBy(uuid, "", false, x.now); locked && in.Err == nil && !x.owns(uuid) {
				lock := sampler.Lease{ID: "lock-" + uuid, User: sampler.Text(user), GPUs: []int{index}, Devices: []string{uuid}, Foreign: true}
				in.Snapshot.Leases = append(in.Snapshot.Leases, lock)
			}
		}
	}
	for _, p := range m.processes {
		if _, listed := in.Processes[p.id.PID]; listed && !x.watched[p] {
			x.watched[p] = true
			x.record.listed[p.id] = true
			x.when(x.process, func() bool { return !p.alive }, func() { x.post(core.ProcessLeft{}) })
		}
	}
	x.post(sampled{in, sighting{sequence: x.next(), at: x.now, snapshot: in.Snapshot}})
}

// stop signals a stop's processes. It has no descendants to find.
func (x *watcher) stop(s model.Stop) {
	var targets []*process
	for _, id := range s.Processes {
		x.checkSignal(id)
		p := x.machine.find(id)
		targets, p.stopped = append(targets, p), true
		x.terminate(x.machine, p, x.process, s.KillAt)
	}
	gone := func() bool { return !slices.ContainsFunc(targets, func(p *process) bool { return p.alive }) }
	x.when(x.process, gone, func() { x.post(core.Stopped{Stop: s.ID}) })
}

// userNamed gives each name a uid of its own.
func userNamed(name string) model.User {
	user := model.User{Name: name}
	for _, letter := range strings.TrimPrefix(name, "root") {
		user.UID = (user.UID*31 + int(letter)) % 60000
	}
	return user
}
