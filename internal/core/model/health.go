package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// CheckHealth takes in what a snapshot says of the GPU, and returns the events
// that follow. It sets the GPU's Fault to the one that is remembered. recent
// holds that snapshot and the one before it, which may be nil: a program that
// an Xid stopped is often gone by the time that the Xid is read.
func (m *DeviceState) CheckHealth(gpu *sampler.GPU, boot string, recent ...*sampler.Snapshot) []event.Event {
	var events []event.Event
	add := func(e event.Event, typ event.Type, message string) {
		e.Type, e.GPUs = typ, []int{gpu.Index}
		e.Message = fmt.Sprintf("GPU %d (%s) %s", gpu.Index, cmp.Or(gpu.Name, gpu.UUID), message)
		events = append(events, e)
	}
	before, lost := cmp.Or(m.Fault, m.ClearingFault), gpu.Error != ""

	for _, number := range gpu.Xids {
		xid := sampler.Xid(number)
		e, users := usersOf(gpu.UUID, recent)
		add(e, event.GPUXid, xidMessage(xid, gpu.Index, users))
		// Later errors tend to follow from the first.
		if fault := xid.Fault(); fault != "" && m.Fault == "" {
			m.Fault, m.FaultBoot = fault, boot
		}
	}
	switch {
	case m.Fault == "" && gpu.FaultClears:
		m.ClearingFault = gpu.Fault
	case m.Fault != "" || !lost:
		m.ClearingFault = ""
	}
	gpu.Fault, gpu.FaultClears = cmp.Or(m.Fault, m.ClearingFault), m.ClearingFault != ""

	switch {
	case lost && !m.Lost:
		add(event.Event{}, event.GPULost, "cannot be read: "+string(gpu.Error))
	case m.Lost && !lost:
		add(event.Event{}, event.GPURecovered, "can be read again")
	}
	m.Lost = lost

	switch {
	case before == "" && gpu.Fault != "":
		add(event.Event{}, event.GPUFaulty, "is out of service: "+gpu.Fault)
	case before != "" && gpu.Fault == "":
		add(event.Event{}, event.GPURecovered, "is back in service: the driver no longer reports a fault")
	}
	return events
}

func xidMessage(xid sampler.Xid, index int, users []string) string {
	message := "reported that " + xid.String() + "."
	if len(users) > 0 {
		message += " It was in use by " + strings.Join(users, " and ") + "."
	}
	switch {
	case xid.StopsProgram():
		return message + " The GPU itself is fine; restart the program if it has failed."
	case xid.Fault() == "":
		return message + " Nothing needs to be done."
	}
	return message + fmt.Sprintf(" It takes no new work until a reboot or `gpuwatch undrain --gpu-ids %d`.", index)
}

// usersOf names the leases and the outsiders on a GPU. An Xid names no process,
// so the event has a job and a user only if there is no other.
func usersOf(uuid string, snapshots []*sampler.Snapshot) (e event.Event, names []string) {
	add := func(name string, about event.Event) {
		if !slices.Contains(names, name) {
			e, names = about, append(names, name)
		}
	}
	for _, s := range snapshots {
		if s == nil {
			continue
		}
		i := slices.IndexFunc(s.GPUs, func(g sampler.GPU) bool { return g.UUID == uuid })
		if i < 0 {
			continue
		}
		for _, l := range s.Leases {
			about := event.Event{User: string(l.User), Lease: l.ID}
			switch owner := cmp.Or(about.User, "an unknown user"); {
			case !slices.Contains(l.GPUs, s.GPUs[i].Index):
			case l.Job != nil:
				about.Job = *l.Job
				add(fmt.Sprintf("job %d of %s", about.Job, owner), about)
			default:
				add(owner, about)
			}
		}
		for _, p := range s.GPUs[i].Processes {
			if p.Outsider() {
				add(fmt.Sprintf("%s (PID %d)", cmp.Or(p.Command, "a process"), p.PID), event.Event{User: string(p.User)})
			}
		}
	}
	if len(names) > 1 {
		return event.Event{}, names
	}
	return e, names
}
