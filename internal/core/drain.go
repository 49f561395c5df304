package core

import (
	"cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Drain keeps new work off GPUs. The reply has the GPUs, and comes after a sample
// that shows it. If it releases the driver, that is done by then.
type Drain struct {
	From
	Request model.DrainRequest
}

func (in Drain) apply(s *State) {
	if !s.allow(in.From, model.ToAdminister("drain and undrain")) {
		return
	}
	r, by := in.Request, in.Caller.Name
	gpus, err := s.cards.Drain(r.GPUs, r.Reason, by)
	if s.refuse(in.From, err) {
		return
	}
	s.counters.DriverReleased = s.counters.DriverReleased || r.ReleaseDriver
	if r.CPUJobs {
		s.counters.CPUDrained = cmp.Or(r.Reason, "by "+by)
		s.out.Raise(event.Event{Type: event.GPUDrained, User: by, Message: "jobs that need no GPU are drained: " + s.counters.CPUDrained})
	}
	s.finishDrain(effect.Reply{Call: in.Call, GPUs: gpus})
}

// Undrain takes GPUs back into service, and with none named also lets jobs start that
// need no GPU. The reply has Lines on what was out, and why.
type Undrain struct {
	From
	Request model.DrainRequest
}

func (in Undrain) apply(s *State) {
	if !s.allow(in.From, model.ToAdminister("drain and undrain")) {
		return
	}
	lines, err := s.cards.Undrain(in.Request.GPUs, in.Caller.Name)
	if s.refuse(in.From, err) {
		return
	}
	lines = append(lines, s.bookings.Undrain(in.Request.GPUs, in.Caller.Name)...)
	if s.counters.CPUDrained != "" && len(in.Request.GPUs) == 0 {
		line := "jobs that need no GPU start again; they were drained: " + s.counters.CPUDrained
		s.out.Raise(event.Event{Type: event.GPUUndrained, User: in.Caller.Name, Message: line})
		lines, s.counters.CPUDrained, s.replan = append(lines, line), "", true
	}
	s.counters.DriverReleased = false
	s.finishDrain(effect.Reply{Call: in.Call, Lines: lines})
}

func (s *State) finishDrain(r effect.Reply) {
	s.saveCounters()
	s.sampling.Recheck()
	s.replyAfterSample(r, true)
}
