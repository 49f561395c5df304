package watcher

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// The limits that docs/queue.md states.
const (
	mostWaiting    = 100_000
	longestCommand = 1 << 20
	// longestWord is the kernel's limit on one argument or variable.
	longestWord = 128<<10 - 1
	longestName = 200
)

func (r *SubmitRequest) check() error {
	switch {
	case len(r.Commands) == 0:
		return invalidf("there is no command; put it after --")
	case !filepath.IsAbs(string(r.Dir)):
		return invalidf("the job's folder must be an absolute path")
	case r.Retries < 0 || r.MaxRunning < 0:
		return invalidf("--retries and --max-running cannot be negative")
	}
	env, err := measure(r.Env)
	for i := 0; err == nil && i < len(r.Commands); i++ {
		command := &r.Commands[i]
		var args int
		switch args, err = measure(command.Args); {
		case len(command.Args) == 0:
			err = invalidf("there is no command; put it after --")
		case env+args > longestCommand:
			err = refusef("the command and its environment take %d bytes, over the limit of 1 MiB; pass the bulk in a file", env+args)
		case len(command.Name) > longestName:
			err = invalidf("the name is over the limit of %d bytes", longestName)
		}
	}
	return err
}

func measure(words []model.Raw) (bytes int, err error) {
	for _, word := range words {
		if len(word) > longestWord || strings.Contains(string(word), "\x00") {
			return 0, refusef("Linux cannot pass an argument or a variable that is over 128 KiB or holds a NUL byte; use a file")
		}
		bytes += len(word) + 1
	}
	return bytes, nil
}

func (w *Watcher) checkTerms(c Caller, s model.Submission) error {
	for _, name := range s.Notify {
		if _, err := w.cfg.Notifier(name); err != nil {
			return invalidf("--notify: %v", err)
		}
		if _, known := w.cfg.Address(name, c.Name); !known {
			if err := w.cfg.Reaches(name); err != nil {
				return invalidf("--notify: %v", err)
			}
		}
	}
	if err := w.checkNeed(c, s.Need); err != nil || s.Offer != nil {
		return err
	}
	return w.feasible(s.Need)
}

// checkNeed refuses what is malformed, or not the caller's to ask.
func (w *Watcher) checkNeed(c Caller, n model.Need) error {
	distinct := len(slices.Compact(slices.Sorted(slices.Values(n.GPUIDs))))
	switch {
	case n.GPUs < 0 || n.Memory < 0 || n.Time < 0:
		return invalidf("--gpus, --memory and --time cannot be negative")
	case distinct != len(n.GPUIDs) || distinct > 0 && distinct != n.GPUs:
		return invalidf("--gpu-ids must name each GPU once")
	case (n.Share || n.BesideOutsiders) && n.Memory == 0:
		return invalidf("--share and --beside-outsiders need --memory, to tell where there is room")
	case n.BesideOutsiders && w.system() && !w.cfg.Queue.BesideOutsiders:
		return refusef("this host does not allow --beside-outsiders; root can set queue.beside_outsiders in the config")
	}
	if n.When != "" {
		if _, err := rules.Compile(n.When, rules.GPU); err != nil {
			return invalidf("--when: %v", err)
		}
	}
	if n.Priority > 0 {
		return w.permit(c, administer("raise a priority above 0"))
	}
	return nil
}

func (w *Watcher) feasible(n model.Need) error {
	if err := placement.Feasible(n, w.sampling.gpus(), w.limits()); err != nil {
		return refusef("%v", err)
	}
	return nil
}

func (w *Watcher) checkRoom(more int) error {
	if waiting := w.jobs.waiting() + len(w.waiters); waiting+more > mostWaiting {
		return refusef("%s wait already, and %d more would pass the limit of 100,000; submit again when fewer do", text.Count(waiting, "job"), more)
	}
	return nil
}
