package sim

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// These verbs do what the daemon's handlers do, and need a watcher that is up.
var requestVerbs = map[string]func(*command){
	"submit":  (*command).submit,
	"acquire": func(c *command) { c.acquire(nil) },
	"run":     func(c *command) { c.acquire(c.spawn()) },
	"cancel":  func(c *command) { c.control(core.Cancel) },
	"pause":   func(c *command) { c.control(core.Pause) },
	"resume":  func(c *command) { c.control(core.Resume) },
	"retry":   func(c *command) { c.control(core.Retry) },
	"edit":    (*command).edit,
	"show":    (*command).show,
	"release": func(c *command) {
		c.request(func(from core.From) core.Input { return core.Release{From: from, Request: c.leaseRequest()} }, nil)
	},
	"renew": func(c *command) {
		c.request(func(from core.From) core.Input { return core.Renew{From: from, Request: c.leaseRequest()} }, nil)
	},
	"drain": func(c *command) {
		c.request(func(from core.From) core.Input { return core.Drain{From: from, Request: c.drainRequest()} }, nil)
	},
	"undrain": func(c *command) {
		c.request(func(from core.From) core.Input { return core.Undrain{From: from, Request: c.drainRequest()} }, nil)
	},
	"book":           (*command).book,
	"cancel-booking": (*command).cancelBooking,
	"bookings":       (*command).listBookings,
	"alert":          (*command).alert,
	"cancel-alert": func(c *command) {
		c.request(func(from core.From) core.Input { return core.CancelAlert{From: from, ID: c.id()} }, nil)
	},

	"queue":    func(c *command) { c.printf("%s", cmp.Or(c.queue(c.has("all")), "no jobs")) },
	"leases":   (*command).listLeases,
	"forecast": (*command).forecast,
	"why":      (*command).why,
	"buttons":  (*command).listButtons,
	"answer":   (*command).answer,
	"count": func(c *command) {
		if ids, err := c.state.PickJobs(jobRanges(c.word())); !c.refused(err) {
			c.printf("%s; %d from the first open one on", model.Tally(c.state.CountJobs(c.caller(), ids).Counts), len(c.state.SkipOver(ids)))
		}
	},
}

func (c *command) caller() model.Caller { return model.Caller{User: userNamed(c.user())} }

func (c *command) id() int64 { return must(strconv.ParseInt(c.word(), 10, 64)) }

func (c *command) refused(err error) bool {
	if err != nil {
		c.printf("refused: %v", err)
	}
	return err != nil
}

// request prints a refusal, and passes any other reply to done, which may be nil.
func (c *command) request(input func(core.From) core.Input, done func(effect.Reply)) {
	c.call(func(call effect.Call) core.Input { return input(core.From{Call: call, Caller: c.caller()}) }, func(r effect.Reply) {
		if !c.refused(r.Err) && done != nil {
			done(r)
		}
	})
}

func (c *command) need() model.Need {
	n := model.Need{
		GPUIDs: c.indices(), Time: c.duration("time"), Memory: float64(c.number("memory", 0)), Share: c.has("share"),
		MIG: c.options["mig"], When: c.options["when"], Priority: c.number("priority", 0),
	}
	n.GPUs = c.number("gpus", max(len(n.GPUIDs), 1))
	overlay(c, "need", &n)
	return n
}

func (c *command) submit() {
	r := model.SubmitRequest{
		Terms: model.Terms{Need: c.need(), Retries: c.number("retries", 0), MaxRunning: c.number("max-running", 0)},
		Dir:   "/", Parents: jobRanges(c.options["after"]),
	}
	r.AnyParents, r.Need.Preemptible = jobRanges(c.options["after-any"]), r.Need.Preemptible || c.has("preemptible")
	r.Warning, r.Grace, r.Requeue = model.Warning{Signal: c.options["signal"], Before: c.duration("before")}, c.duration("grace"), c.has("requeue")
	job := model.Command{Name: "train", Args: []model.Raw{"train"}}
	if c.has("stubborn") {
		job.Args = append(job.Args, "--stubborn")
	}
	job.Name = cmp.Or(c.options["name"], job.Name)
	name, values, _ := strings.Cut(c.options["param"], "=")
	for value := range strings.FieldsFuncSeq(values, isComma) {
		job.Params = []model.Param{{Name: name, Text: model.Raw(value)}}
		r.Commands = append(r.Commands, job)
	}
	for len(r.Commands) < c.number("count", 1) {
		r.Commands = append(r.Commands, job)
	}
	if c.has("begin") {
		r.Begin = must(units.ParseTime(c.options["begin"], c.now))
	}
	if c.has("notify") {
		r.Notify = []string{"mail"}
	}
	var offer *model.Offer
	if host := c.options["host"]; host == model.AnyHost {
		offer = &model.Offer{Host: host}
	} else if host != "" && host != c.machine.name {
		offer = &model.Offer{Host: host, NotHere: "it is for " + host}
	}
	if overlay(c, "terms", &r.Terms); c.refused(r.Check()) {
		return
	}
	c.request(func(from core.From) core.Input { return core.Submit{From: from, Request: r, Offer: offer} }, func(reply effect.Reply) {
		for i := range r.Commands {
			j := c.record.job(jobKey{c.watcher, reply.IDs[0] + int64(i)})
			j.user, j.expectsMessage = c.user(), c.has("notify") && len(r.Commands) == 1
		}
	})
}

// acquire takes the process of a run, or nil.
func (c *command) acquire(run *process) {
	r := model.AcquireRequest{Lease: fmt.Sprintf("%016x", c.next()), Need: c.need(), NoWait: c.has("no-wait"), Timeout: c.duration("timeout")}
	if c.has("notify") {
		r.Notify = []string{"mail"}
	}
	holder := run
	if name := c.options["holder"]; name != "" {
		c.words = []string{name}
		c.onProcess(func(p *process) { holder = p })
	}
	if holder != nil {
		r.Holder, r.Run, r.Note, c.record.listed[holder.id] = holder.id, run != nil, holder.name, true
	}
	if c.refused(r.Check()) {
		return
	}
	var asked core.From
	granted := false
	c.request(func(from core.From) core.Input { asked = from; return core.Acquire{From: from, Request: r} }, func(reply effect.Reply) {
		if granted = true; run != nil {
			run.gpus, run.instance = reply.Grant.GPUs, mig.Among(reply.Grant.UUIDs)
		}
	})
	if holder != nil {
		c.when(c.process, func() bool { return granted || !holder.alive }, func() {
			if !granted {
				c.post(core.Withdraw{From: asked, Lease: r.Lease})
			}
		})
	}
}

func (c *command) control(verb core.Verb) {
	r := model.JobsRequest{Failed: c.has("failed"), Force: c.has("force")}
	if !r.Failed {
		r.Jobs = jobRanges(c.word())
	}
	if ids, err := c.state.PickFor(c.caller(), verb, r); !c.refused(err) {
		c.request(func(from core.From) core.Input { return core.Control{From: from, Verb: verb, IDs: ids, Force: r.Force} }, nil)
	}
}

func (c *command) leaseRequest() model.LeaseRequest {
	return model.LeaseRequest{GPUs: c.indices(), All: c.has("all"), TTL: c.duration("ttl")}
}

func (c *command) drainRequest() model.DrainRequest {
	r := model.DrainRequest{GPUs: c.indices(), CPUJobs: c.has("cpu-jobs")}
	overlay(c, "request", &r)
	return r
}

func (c *command) alert() {
	r := model.AlertRequest{Via: c.options["via"], To: c.options["to"], Alert: model.Alert{
		When: c.options["when"], GPUs: c.number("gpus", 1), Reserve: c.duration("reserve"), Keep: c.has("keep"), Fleet: c.has("fleet"),
	}}
	if name := c.options["pid"]; name != "" {
		c.words = []string{name}
		c.onProcess(func(p *process) {
			r.Process = &model.AlertProcess{Process: p.id, Name: p.name, Started: c.now, Idle: c.duration("idle")}
		})
	}
	overlay(c, "request", &r)
	c.request(func(from core.From) core.Input { return core.AddAlert{From: from, Request: r} }, nil)
}

func (x *watcher) queue(all bool) string {
	var rows []string
	for _, j := range x.state.Queue(model.Caller{User: userNamed("root")}, model.QueueRequest{All: all}) {
		row := fmt.Sprintf("%d %s %s", j.ID, j.User, j.State)
		if len(j.GPUs) > 0 {
			row += " on " + where(j.GPUs, j.Devices)
		}
		if j.Host != x.machine.name {
			row += " at " + j.Host
		}
		rows = append(rows, strings.TrimSuffix(row+": "+j.Reason, ": "))
	}
	return strings.Join(rows, "\n")
}

func (w *World) queues() (all string) {
	for _, x := range w.watchers {
		all += x.id + ":\n" + x.queue(false) + "\n"
	}
	return all
}

func (c *command) listLeases() {
	o := c.state.Overview()
	if o.Snapshot == nil || len(o.Snapshot.Leases) == 0 {
		c.printf("no leases")
		return
	}
	for _, l := range o.Snapshot.Leases {
		row := fmt.Sprintf("%s has %s", l.User, where(l.GPUs, l.Devices))
		if l.Expires != nil {
			row += " for " + units.FormatDuration(l.Expires.Sub(c.now))
		}
		c.printf("%s", row)
	}
}

func (c *command) why() {
	id, err := strconv.ParseInt(c.word(), 10, 64)
	if err != nil {
		if explanation, err := c.state.WhyRule(c.word()); !c.refused(err) {
			c.printf("%s: %s", explanation.Rule, text.Count(len(explanation.Subjects), "subject"))
		}
		return
	}
	standing, offered, err := c.state.WhyJob(c.caller(), id)
	if c.refused(err) {
		return
	}
	for _, other := range c.watchers {
		if offered != nil && other != c.watcher && other.up() {
			standing.Hosts = append(standing.Hosts, other.state.WhyNotHere(c.watcher.id, *offered))
		}
	}
	c.printf("%s", strings.TrimSuffix(fmt.Sprintf("%s: %s", standing.Job.State, standing.Job.Reason), ": "))
	for _, h := range standing.Hosts {
		for _, o := range h.Obstacles {
			c.printf("%s, %s: %s", h.Host, o.Place(), o.Text)
		}
	}
}

// forecast prints when each waiting job is likely to start, and a request for so many GPUs.
func (c *command) forecast() {
	scene, wish := c.state.Scene(c.user(), c.number("gpus", 1))
	in := func(e *model.Estimate) string {
		if e == nil || e.Likely == nil {
			return "unknown"
		}
		return "in " + units.FormatDuration(e.Likely.Sub(c.now))
	}
	jobs := c.state.Queue(c.caller(), model.QueueRequest{})
	scene.Expect(jobs)
	for _, j := range jobs {
		if j.State == model.Queued {
			c.printf("job %d: %s", j.ID, in(j.ExpectedStart))
		}
	}
	if scene != nil {
		c.printf("%s: %s", text.Count(wish.GPUs, "GPU"), in(&scene.Outlook().Count(wish, scene.Queue).Estimate))
	}
}
