package config

import (
	"path"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/sampler"
)

func (c *Sampler) check(d *decoder, s section) {
	list, _ := s.get("ignore") // it is there if c.Ignore has names
	namePlace := list.itemPlaces()
	for _, name := range c.Ignore {
		switch at := namePlace(name); {
		case strings.Contains(name, ","):
			d.failf(at, "a list needs brackets: [%s]", name)
		case name == "" || strings.ContainsAny(name, "*?"):
			d.failf(at, "ignore takes whole names of programs, as `gpuwatch status` shows them, and no patterns")
		case strings.Contains(name, "/"):
			d.failf(at, "ignore takes a program's name without its folder; write %q", path.Base(name))
		case strings.HasPrefix(name, "python"):
			d.warnf(at, "this ignores every program that %s runs, so jobs may start on GPUs that are in use", name)
		}
	}
}

// Apply tells a snapshot what does not count as use of a GPU on this host.
// Whoever takes a snapshot calls it before any rule reads it.
func (c *Sampler) Apply(s *sampler.Snapshot) {
	s.IdleMemory = c.IdleMemory
	for i := range s.GPUs {
		for j := range s.GPUs[i].Processes {
			p := &s.GPUs[i].Processes[j]
			p.Ignored = p.Ignored || slices.Contains(c.Ignore, string(p.Command))
		}
	}
}
