package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

var setUpVerbs = map[string]func(*World, *command){
	"host": (*World).addHost,
	"config": func(w *World, c *command) {
		key, _, _ := strings.Cut(c.rest, ":")
		w.config[key] = c.rest
		w.reload()
	},
	"rule": func(w *World, c *command) {
		w.rules = append(w.rules, c.rest)
		w.reload()
	},
}

var worldVerbs = map[string]func(*command){
	"wait":    func(c *command) { c.wait(must(units.ParseDuration(c.word()))) },
	"stall":   func(c *command) { c.now = c.now.Add(must(units.ParseDuration(c.word()))) },
	"shuffle": func(c *command) { c.random = rand.New(rand.NewPCG(must(strconv.ParseUint(c.word(), 10, 64)), 0)) },
	"step": func(c *command) {
		for range must(strconv.Atoi(c.word())) {
			c.runOne()
		}
	},
	"heal": func(c *command) { check(c.heal()) },

	"process": func(c *command) { c.place(c.spawn()) },
	"exit":    func(c *command) { c.onProcess(func(p *process) { p.exit(c.number("code", 0)) }) },
	"work":    func(c *command) { c.onProcess(func(p *process) { p.idle = c.has("idle") }) },
	"container": func(c *command) {
		c.onProcess(func(job *process) {
			p := c.machine.spawn(c.user(), "python", nil)
			p.gpus, p.container = c.indices(), job.attempt.lease.ID
		})
	},
	"stray": func(c *command) { c.onProcess(c.place) },

	"log": func(c *command) {
		c.onProcess(func(p *process) { p.attempt.log += must(strconv.Unquote(`"` + c.options["text"] + `"`)) })
	},
	"notice":          (*command).notice,
	"kill-supervisor": (*command).killSupervisor,
	"crash": func(c *command) {
		if c.crashIn = c.number("after", 0); c.crashIn == 0 {
			c.crash()
		}
	},
	"start":   func(c *command) { check(c.start()) },
	"restart": func(c *command) { c.crash(); check(c.start()) },
	"stop":    (*command).shutDown,
	"reboot":  (*command).reboot,

	"disk":    func(c *command) { c.diskFull = c.has("down") },
	"folders": func(c *command) { c.foldersFail = c.has("down") },
	"driver":  func(c *command) { c.machine.driverDown = c.has("down") },
	"mail":    func(c *command) { c.mailDown = c.has("down") },
	"redis": func(c *command) {
		if c.has("empty") {
			c.redis.forget()
		} else {
			c.redis.down, c.redis.lossy = c.has("down"), c.has("lossy")
		}
	},
	"gpu": func(c *command) {
		card := c.machine.cards[must(strconv.Atoi(c.word()))]
		if c.has("split") {
			card.split(c.options["split"])
		}
		if card.lost = c.has("lost"); c.has("xid") {
			card.xids = append(card.xids, c.number("xid", 0))
		}
	},
}

func (w *World) addHost(c *command) {
	x := &watcher{World: w, id: c.word(), inFleet: c.has("fleet"), disk: effect.Stored{}, published: map[string]bool{}, attempts: map[attemptKey]*attempt{}}
	if c.has("machine") {
		x.machine = w.watcherNamed(c.options["machine"]).machine
	} else {
		x.machine = newMachine(x.id, c.number("gpus", 1))
		w.machines = append(w.machines, x.machine)
	}
	w.watchers = append(w.watchers, x)
}

// startAll ends the set-up.
func (w *World) startAll() {
	if w.started {
		return
	}
	w.started = true
	for _, x := range w.watchers {
		check(x.start())
	}
	w.settle()
}

func (w *World) reload() {
	for _, x := range w.watchers {
		if x.up() {
			cfg, err := x.readConfig()
			x.post(core.Reload{Config: cfg, Err: err})
		}
	}
}

func (c *command) user() string { return cmp.Or(c.options["user"], "alice") }

func (c *command) spawn() *process {
	p := c.machine.spawn(c.user(), c.word(), nil)
	p.idle, p.stubborn = c.has("idle"), c.has("stubborn")
	return p
}

// onProcess finds a process of this machine by its name, or on any machine the
// command of one of this watcher's jobs.
func (c *command) onProcess(f func(*process)) {
	id, _ := strconv.ParseInt(c.word(), 10, 64)
	for _, m := range c.machines {
		for _, p := range m.processes {
			if p.alive && (m == c.machine && p.name == c.word() || p.attempt != nil && p.attempt.job == jobKey{c.watcher, id}) {
				f(p)
				return
			}
		}
	}
	c.printf("%s does not run", c.word())
}

func (c *command) killSupervisor() {
	if c.word() != "hold" {
		c.onProcess(func(p *process) { p.parent.alive = false })
		return
	}
	for _, n := range c.machine.notices {
		c.machine.find(n.Supervisor).alive = false
	}
}

// shutDown is the end of a watcher that was asked to stop.
func (c *command) shutDown() {
	if c.up() {
		c.post(core.Stopping{})
		c.step()
	}
	for c.up() && len(c.effects) > 0 {
		c.launch(c.effects[0])
		c.effects = c.effects[1:]
	}
	c.crash()
}

func (c *command) reboot() {
	m := c.machine
	for _, p := range m.processes {
		p.alive = false
	}
	m.boots++
	clear(m.notices)
	for _, x := range slices.DeleteFunc(slices.Clone(c.watchers), func(x *watcher) bool { return x.machine != m }) {
		check(x.start())
	}
}
