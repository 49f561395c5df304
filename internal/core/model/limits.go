package model

import (
	"encoding/hex"
	"path"
	"strings"
)

// The limits that docs/queue.md states.
const (
	maxCommandBytes = 1 << 20
	// maxWordBytes is the kernel's limit on one argument or variable.
	maxWordBytes = 128<<10 - 1
	// MaxNameBytes bounds a job's name and a lease's note.
	MaxNameBytes = 200
	// IDBytes is the size of a lease's or an event's id, which is written in hex.
	IDBytes = 8
)

// Check refuses a request that no watcher could carry out.
func (r *SubmitRequest) Check() error {
	switch {
	case len(r.Commands) == 0:
		return Invalid.Errorf("there is no command; put it after --")
	case !path.IsAbs(string(r.Dir)):
		return Invalid.Errorf("the job's folder must be an absolute path")
	case r.Retries < 0 || r.MaxRunning < 0:
		return Invalid.Errorf("--retries and --max-running cannot be negative")
	}
	if err := r.Container.Check(r.Dir); err != nil {
		return err
	}
	envBytes, err := measure(r.Env)
	for i := 0; err == nil && i < len(r.Commands); i++ {
		err = r.Commands[i].check(envBytes)
	}
	return err
}

func (c *Command) check(envBytes int) error {
	argBytes, err := measure(c.Args)
	switch {
	case len(c.Args) == 0:
		return Invalid.Errorf("there is no command; put it after --")
	case envBytes+argBytes > maxCommandBytes:
		return Refused.Errorf("the command and its environment take %d bytes, over the limit of 1 MiB; put the large part in a file", envBytes+argBytes)
	case len(c.Name) > MaxNameBytes:
		return Invalid.Errorf("the name is over the limit of %d bytes", MaxNameBytes)
	}
	return err
}

func measure(words []Raw) (bytes int, err error) {
	for _, word := range words {
		if len(word) > maxWordBytes || strings.Contains(string(word), "\x00") {
			return 0, Refused.Errorf("Linux cannot pass an argument or a variable that is over 128 KiB or holds a NUL byte; use a file")
		}
		bytes += len(word) + 1
	}
	return bytes, nil
}

// Check refuses a request that no watcher could carry out.
func (r *AcquireRequest) Check() error {
	switch id, err := hex.DecodeString(r.Lease); {
	case err != nil || len(id) != IDBytes:
		return Invalid.Errorf("%q is not a lease id", r.Lease)
	case len(r.Note) > MaxNameBytes:
		return Invalid.Errorf("the note is over the limit of %d bytes", MaxNameBytes)
	case len(r.Notify) > 0 && (!r.Run || r.Holder.PID == 0):
		return Invalid.Errorf("--notify works with run, but not with acquire")
	case r.Need.Preemptible:
		return Invalid.Errorf("--preemptible is only for submit, because only a job can be queued again")
	case r.Holder.PID == 0 && r.Need.Time <= 0:
		return Invalid.Errorf("a lease must end with a process or after a time; give --pid or --ttl")
	}
	return nil
}
