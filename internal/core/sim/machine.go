package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const cardMemory = 80 << 10

// A machine is a host's kernel and driver.
type machine struct {
	name      string
	boots     int
	cards     []*card
	processes []*process
	lastPID   int
	locks     []*lock
	notices   map[string]notice
	// driverDown fails every sample.
	driverDown bool
}

type card struct {
	uuid string
	lost bool
	// xids are reported by the next sample.
	xids []int
	// splits counts how often it has been given other instances.
	instances []sampler.Instance
	splits    int
}

type process struct {
	id         model.Process
	user, name string
	parent     *process
	alive      bool
	// gpus are those that it computes on, or if idle only has memory on.
	gpus []int
	idle bool
	// instance is the UUID of the MIG instance that it is on, if any.
	instance string
	// A stubborn one ignores TERM. stopped is set once a watcher has sent it that.
	stubborn, stopped bool
	// attempt is set for a job's command.
	attempt *attempt
	// container is the token of the job that has started it through an engine, if one has.
	container string
}

// A lock lasts for as long as one of its holders lives and keeps it.
type lock struct {
	uuid, user string
	shared     bool
	holders    []*process
}

// A notice keeps GPUs for a hold whose watcher and supervisor have both been killed.
type notice struct {
	model.Lease
	holder *process
}

func newMachine(name string, gpus int) *machine {
	m := &machine{name: name, lastPID: 99, notices: map[string]notice{}}
	for i := range gpus {
		m.cards = append(m.cards, &card{uuid: fmt.Sprintf("GPU-%s-%d", name, i)})
	}
	return m
}

func (m *machine) spawn(user, name string, parent *process) *process {
	m.lastPID++
	id := model.Process{Boot: fmt.Sprint(m.name, m.boots), PID: m.lastPID, Start: uint64(m.lastPID)}
	p := &process{id: id, user: user, name: name, parent: parent, alive: true}
	m.processes = append(slices.DeleteFunc(m.processes, func(p *process) bool { return !p.alive }), p)
	return p
}

// find returns a dead process for an id that no living one has.
func (m *machine) find(id model.Process) *process {
	for _, p := range m.processes {
		if p.id == id {
			return p
		}
	}
	return &process{id: id}
}

// exit ends a process of its own accord.
func (p *process) exit(code int) {
	if p.alive = false; p.attempt != nil {
		p.attempt.exitCode = code
	}
}

// terminate sends TERM, and KILL at its time unless the sender has died by then.
func (w *World) terminate(m *machine, p, sender *process, killAt time.Time) {
	if !p.stubborn {
		p.alive = false
		return
	}
	w.at(sender, killAt, func() {
		if p.alive {
			w.note(m.name, "(%s is killed)", p.name)
			p.alive = false
		}
	})
}

func (l *lock) held() bool {
	return slices.ContainsFunc(l.holders, func(p *process) bool { return p.alive })
}

// lockedBy returns who is in the way of a lease's lock on a GPU, if anyone.
func (m *machine) lockedBy(uuid, lease string, shared bool, now time.Time) (user string, locked bool) {
	m.locks = slices.DeleteFunc(m.locks, func(l *lock) bool { return !l.held() })
	for _, l := range m.locks {
		if l.uuid == uuid && (!shared || !l.shared) {
			return l.user, true
		}
	}
	for id, n := range m.notices {
		stands := n.holder != nil && n.holder.alive || n.holder == nil && now.Before(n.Expires)
		if stands && id != lease && slices.Contains(n.UUIDs, uuid) && (!shared || !n.Shared) {
			return n.User.Name, true
		}
	}
	return "", false
}

var errDriver = errors.New("the driver does not answer")

// sample reads the cards, and every process on them.
func (m *machine) sample(now time.Time) core.Sampled {
	if m.driverDown {
		return core.Sampled{Err: errDriver}
	}
	in := core.Sampled{Snapshot: &sampler.Snapshot{Time: now}, Processes: map[int]model.ProcessInfo{}}
	for index, c := range m.cards {
		gpu := sampler.GPU{Index: index, UUID: c.uuid, Name: "H100", Error: "it has fallen off the bus"}
		if !c.lost {
			gpu = m.read(index)
			c.readInstances(&gpu)
			gpu.Xids, c.xids = c.xids, nil
		}
		in.Snapshot.GPUs = append(in.Snapshot.GPUs, gpu)
	}
	for _, p := range m.processes {
		if p.alive && len(p.gpus) > 0 {
			info := model.ProcessInfo{Token: p.container}
			for ancestor := p; ancestor != nil && ancestor.alive; ancestor = ancestor.parent {
				info.Lineage = append(info.Lineage, ancestor.id)
			}
			if p.attempt != nil {
				info.Token = p.attempt.lease.ID
			}
			in.Processes[p.id.PID] = info
		}
	}
	return in
}

func (m *machine) read(index int) sampler.GPU {
	const memoryEach = 4 << 10
	gpu := sampler.GPU{Index: index, UUID: m.cards[index].uuid, Name: "H100", Util: sampler.Known(0), Processes: []sampler.Process{}}
	for _, p := range m.processes {
		if p.alive && slices.Contains(p.gpus, index) {
			util := sampler.Known(0)
			if !p.idle {
				util, gpu.Util = sampler.Known(90), sampler.Known(90)
			}
			gpu.Processes = append(gpu.Processes, sampler.Process{
				PID: p.id.PID, StartTicks: p.id.Start, User: sampler.Text(p.user), Command: sampler.Text(p.name), Memory: sampler.Known(memoryEach), Util: util,
				Instance:  p.instance,
				Container: p.container,
			})
		}
	}
	used := float64(memoryEach * len(gpu.Processes))
	gpu.MemoryUsed, gpu.MemoryFree, gpu.MemoryTotal = sampler.Known(used), sampler.Known(cardMemory-used), sampler.Known(cardMemory)
	return gpu
}
