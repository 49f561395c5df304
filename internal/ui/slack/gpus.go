package slack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// freeWhen is what `gpuwatch free` goes by.
const freeWhen = "idle"

var isFree = sync.OnceValue(func() *rules.Expr {
	expr, _ := rules.Compile(freeWhen, rules.GPU) // it is a field's name
	return expr
})

// freeGPUs returns the indices of those that are surely free.
func freeGPUs(h model.Host) (free []int) {
	if s := h.Fresh(); s != nil {
		for i := range s.GPUs {
			if isFree().Match(s, i) == rules.True {
				free = append(free, s.GPUs[i].Index)
			}
		}
	}
	return free
}

// maxDetailed is the most hosts for which status lists each GPU.
const maxDetailed = 8

func (s *session) status(ctx context.Context, _ []string) (a answer, err error) {
	hosts, err := s.hosts(ctx)
	hosts = model.Machines(hosts)
	overview := part{title: text.Count(len(hosts), "host")}
	for _, h := range hosts {
		if h.Stale {
			a, overview.lines = append(a, part{h.Name, []string{unknownHost(h)}}), append(overview.lines, unknownHost(h))
			continue
		}
		free := freeGPUs(h)
		p := part{title: fmt.Sprintf("%s: %d of %s free", h.Name, len(free), text.Count(len(h.Snapshot.GPUs), "GPU"))}
		p.lines = []string{cmp.Or(models(h.Snapshot, nil), "The driver shows no GPUs.")}
		for i := range h.Snapshot.GPUs {
			gpu := &h.Snapshot.GPUs[i]
			p.lines = append(p.lines, s.gpuLine(h.Snapshot, gpu, slices.Contains(free, gpu.Index)))
		}
		a, overview.lines = append(a, p), append(overview.lines, p.title)
	}
	if len(hosts) > maxDetailed {
		return answer{overview}, err
	}
	return a, err
}

func unknownHost(h model.Host) string {
	return fmt.Sprintf("Nothing is known of %s now: %s.", h.Name, h.Problem)
}

// models names the kinds of card among these GPUs, or with none among all.
func models(s *sampler.Snapshot, among []int) string {
	var names []string
	for i := range s.GPUs {
		name := strings.TrimPrefix(s.GPUs[i].Name, "NVIDIA ")
		if (among == nil || slices.Contains(among, s.GPUs[i].Index)) && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func (s *session) gpuLine(snapshot *sampler.Snapshot, gpu *sampler.GPU, free bool) string {
	var facts []string
	add := func(fact string) {
		if fact != "" && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	if free {
		add("free")
		if mib, known := gpu.MemoryFree.Get(); known {
			add(units.FormatSize(mib))
		}
		return fmt.Sprintf("GPU %d: %s", gpu.Index, strings.Join(facts, ", "))
	}
	add(gpu.Unfit())
	for _, l := range snapshot.Leases {
		if slices.Contains(l.GPUs, gpu.Index) {
			add(s.holder(l))
		}
	}
	for i := range gpu.Processes {
		if p := &gpu.Processes[i]; p.Outsider() {
			add(fmt.Sprintf("%s (%s)", cmp.Or(p.User, "someone"), cmp.Or(p.Command, "a program")))
		}
	}
	if len(facts) == 0 {
		add("no known user")
	}
	if util, known := gpu.Util.Get(); known {
		add(fmt.Sprintf("%.0f%% busy", util))
	}
	if mib, known := gpu.MemoryUsed.Get(); known {
		add(units.FormatSize(mib) + " used")
	}
	return fmt.Sprintf("GPU %d: %s", gpu.Index, strings.Join(facts, ", "))
}

func (s *session) holder(l sampler.Lease) string {
	who := cmp.Or(string(l.User), "someone")
	switch {
	case l.Job != nil:
		return fmt.Sprintf("%s (job %d)", who, *l.Job)
	case l.Expires != nil:
		return who + " until " + units.FormatTime(*l.Expires, s.now)
	}
	return who
}

func (s *session) free(ctx context.Context, _ []string) (answer, error) {
	hosts, err := s.hosts(ctx)
	var found, unknown part
	for _, h := range model.Machines(hosts) {
		if free := freeGPUs(h); len(free) > 0 {
			found.lines = append(found.lines, fmt.Sprintf("%s: %s %s free (%s)", h.Name, text.GPUs(free), isOrAre(free), models(h.Snapshot, free)))
		} else if h.Stale {
			unknown.lines = append(unknown.lines, unknownHost(h))
		}
	}
	switch {
	case len(found.lines) > 0:
		found.lines = append(found.lines, "To keep one for an hour: /gpu reserve 1")
	case len(unknown.lines) < len(model.Machines(hosts)):
		found.lines = []string{"No GPU is free now.", "To get a message when one is: /gpu alert 1"}
	}
	return answer{found, unknown}, err
}

func isOrAre(gpus []int) string {
	if len(gpus) == 1 {
		return "is"
	}
	return "are"
}

// alert asks for a direct message, once.
func (s *session) alert(ctx context.Context, args []string) (answer, error) {
	count, badCount := countOf(args)
	me, stranger := s.account()
	if err := cmp.Or(badCount, stranger); err != nil {
		return nil, err
	}
	hosts, err := s.hosts(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(hosts, func(h model.Host) bool { return h.Stale || len(h.Snapshot.GPUs) >= count }) {
		return nil, fmt.Errorf("no host has %s", text.Count(count, "GPU"))
	}
	wish := model.Alert{When: freeWhen, GPUs: count, Fleet: len(model.Machines(hosts)) > 1}
	own, err := api.Alerts.Call(ctx, me.Client, api.None{})
	if err == nil && !slices.ContainsFunc(own, func(a model.Alert) bool {
		return a.When == wish.When && a.GPUs == count && a.Fleet == wish.Fleet && a.For == 0 &&
			slices.ContainsFunc(a.Routes, func(r model.Route) bool { return r.Via == s.Notifier })
	}) {
		_, err = api.AddAlert.Call(ctx, me.Client, model.AlertRequest{Alert: wish, Via: s.Notifier})
	}
	if count == 1 {
		return say("You will get one message, when a GPU is free."), err
	}
	return say("You will get one message, when %d GPUs are free on one host.", count), err
}
