package rules

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Subject is the kind of thing that a condition is about.
type Subject string

// The subjects. A process on two GPUs counts as two.
const (
	GPU     Subject = "gpu"
	Host    Subject = "host"
	Process Subject = "process"
	Lease   Subject = "lease"
	Event   Subject = "event" // of a rule with On
)

// hostKey names the host, and the state of a rule that speaks for the host.
const hostKey = "host"

// A row holds the values of one subject. All rules share it, so a field is
// read once a sample, and boxed for expr only when it has changed.
type row struct {
	source
	subject Subject
	key     string
	present bool // in the snapshot that is being taken in

	cells   []cell // by field.slot
	read    uint64 // a bit for each cell that is up to date
	env     map[string]any
	machine vm.VM
}

type cell struct {
	value value
	boxed any
}

func newRow(subject Subject) *row {
	return &row{subject: subject, cells: make([]cell, len(fieldsOf(subject))), env: map[string]any{}}
}

func (r *row) reset(s source) { r.source, r.read = s, 0 }

// load brings an operand into env and returns it, or nil if it is unknown.
func (r *row) load(o *operand) any {
	if o.window != nil {
		return r.env[o.name]
	}
	if r.read&(1<<o.field.slot) == 0 {
		r.set(o, o.field.read(&r.source))
	}
	return r.cells[o.field.slot].boxed
}

func (r *row) set(o *operand, v value) {
	if o.window != nil {
		if old, ok := r.env[o.name].(float64); !ok || v.lack != "" || old != v.number {
			r.env[o.name] = v.box(o.kind)
		}
		return
	}
	r.read |= 1 << o.field.slot
	if c := &r.cells[o.field.slot]; c.boxed == nil || !c.value.equal(v) {
		*c = cell{v, v.box(o.kind)}
		r.env[o.name] = c.boxed
	}
}

// value returns an operand as load finds it, with the reason if it is unknown.
func (r *row) value(o *operand) value {
	boxed := r.load(o)
	if o.window == nil {
		return r.cells[o.field.slot].value
	}
	if n, ok := boxed.(float64); ok {
		return number(n)
	}
	for _, input := range o.window.input.operands {
		if v := r.value(input); v.lack != "" {
			return v
		}
	}
	return unknown(uncovered)
}

// A census holds the subjects of the latest snapshot.
type census struct {
	rows  map[Subject][]*row // in the snapshot's order
	byKey map[string]*row
	key   []byte // scratch, so that a known subject costs no allocation
	// listed says that some snapshot has had a process list.
	listed bool
}

func newCensus() *census {
	return &census{rows: map[Subject][]*row{}, byKey: map[string]*row{}}
}

// take replaces the subjects by those of s. outsiderSeen is by a GPU's key,
// and take keeps it up to date.
func (c *census) take(s *sampler.Snapshot, outsiderSeen map[string]time.Time) {
	for subject, rows := range c.rows {
		for _, r := range rows {
			r.present = false
		}
		c.rows[subject] = rows[:0]
	}
	host := source{snapshot: s, now: s.Time}
	c.key = append(c.key[:0], hostKey...)
	c.add(Host, host)
	for i := range s.GPUs {
		c.takeGPU(host, &s.GPUs[i], outsiderSeen)
	}
	for i := range s.Leases {
		lease := host
		lease.lease = &s.Leases[i]
		c.key = append(append(c.key[:0], "lease/"...), lease.lease.ID...)
		c.add(Lease, lease)
	}
	maps.DeleteFunc(c.byKey, func(_ string, r *row) bool { return !r.present })
}

func (c *census) takeGPU(s source, g *sampler.GPU, outsiderSeen map[string]time.Time) {
	if c.key = append(c.key[:0], g.UUID...); g.UUID == "" { // some logs have none
		c.key = strconv.AppendInt(append(c.key, "gpu/"...), int64(g.Index), 10)
	}
	s.gpu, s.outsiderSeen = g, outsiderSeen[string(c.key)]
	key := c.add(GPU, s).key
	if outsiders(g) > 0 {
		outsiderSeen[key] = later(s.now, s.outsiderSeen)
	}
	if !hasList(g) {
		return
	}
	c.listed = true
	for i := range g.Processes {
		s.process = &g.Processes[i]
		c.key = strconv.AppendInt(append(c.key[:len(key)], pidMark...), int64(s.process.PID), 10)
		c.key = strconv.AppendUint(append(c.key, '/'), s.process.StartTicks, 10)
		c.add(Process, s)
	}
}

// add enters the subject that c.key names, unless it is a duplicate.
func (c *census) add(subject Subject, s source) *row {
	r := c.byKey[string(c.key)]
	if r == nil {
		r = newRow(subject)
		r.key = string(c.key)
		c.byKey[r.key] = r
	}
	if !r.present {
		r.present = true
		r.reset(s)
		c.rows[subject] = append(c.rows[subject], r)
	}
	return r
}

// pidMark follows the key of its GPU in the key of a process.
const pidMark = "/pid/"

// wouldList reports whether the process with this key would be in the census
// if it were still on its GPU.
func (c *census) wouldList(process string) bool {
	gpu, _, _ := strings.Cut(process, pidMark)
	r := c.byKey[gpu]
	return r != nil && r.gpu != nil && hasList(r.gpu)
}
