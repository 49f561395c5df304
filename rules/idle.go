package rules

import (
	"cmp"
	"fmt"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// emptyMemory is less than a CUDA program takes, in MiB. It is the limit
	// for an idle GPU unless the snapshot has another.
	emptyMemory = 200
	// idleUtil is the most that an idle GPU shows where utilization counts, in percent.
	idleUtil = 10
	// largestReserve is the most memory that a driver keeps for itself, in MiB.
	largestReserve = 2048
)

// An idleTest is one of the things that are asked of an idle GPU.
type idleTest struct {
	passes func(*source) value
	// failure says what was found instead, for a test that is false or unknown.
	failure func(*source) string
}

// idleTests are asked of a GPU that is fit, and whose processes are known.
var idleTests = []idleTest{
	{(*source).unoccupied, (*source).describeOccupant},
	{(*source).memoryIsIdle, (*source).describeMemory},
	{(*source).utilIsIdle, (*source).describeUtil},
}

// idle is false if any of its tests fails, and else unknown if any is.
func (s *source) idle() value {
	switch {
	case s.snapshot.Leased(s.gpu.Index):
		return boolean(false)
	case s.gpu.Error != "":
		return unknown(unreadable) // not false, lest a failed reading satisfy "not idle"
	case s.gpu.Unfit() != "":
		return boolean(false)
	case s.gpu.Processes == nil:
		return listed(s.gpu, value{})
	}
	result, _ := s.runIdleTests()
	return result
}

// runIdleTests returns the result of them all, and the test that decides it.
func (s *source) runIdleTests() (result value, decisive idleTest) {
	result = boolean(true)
	for _, test := range idleTests {
		switch v := test.passes(s); {
		case v.equal(boolean(false)):
			return v, test
		case v.lack != "" && result.lack == "":
			result, decisive = v, test
		}
	}
	return result, decisive
}

// whyNotIdle gives the cause, with its reading, where idle is false or unknown.
func (s *source) whyNotIdle() string {
	switch {
	case s.gpu.Unfit() != "":
		return text.Line(s.gpu.Unfit())
	case s.snapshot.Leased(s.gpu.Index):
		return "it is leased"
	case s.gpu.Processes == nil:
		return listed(s.gpu, value{}).lack
	}
	_, test := s.runIdleTests()
	return test.failure(s)
}

func (s *source) occupant() *sampler.Process {
	for i := range s.gpu.Processes {
		if p := &s.gpu.Processes[i]; p.Occupies() {
			return p
		}
	}
	return nil
}

func (s *source) unoccupied() value { return boolean(s.occupant() == nil) }

func (s *source) describeOccupant() string {
	return (&source{gpu: s.gpu, process: s.occupant()}).label()
}

// strayMemory returns the memory in use that no process accounts for, and
// whether every process's own is known.
func (s *source) strayMemory() (stray value, exact bool) {
	stray, exact = memory(s.gpu, s.gpu.MemoryUsed), true
	for i := range s.gpu.Processes {
		mib, known := s.gpu.Processes[i].Memory.Get()
		stray.number, exact = stray.number-mib, exact && known
	}
	return stray, exact
}

// memoryLimit returns the stray memory under which the GPU is idle, or false
// if nothing can be told from its memory.
func (s *source) memoryLimit() (mib float64, applies bool) {
	limit := cmp.Or(s.snapshot.IdleMemory, emptyMemory)
	if !s.snapshot.ReserveInUsed {
		return limit, !s.gpu.NoMemory
	}
	stray, exact := s.strayMemory()
	return max(limit, largestReserve), stray.lack == "" && exact
}

func (s *source) memoryIsIdle() value {
	limit, applies := s.memoryLimit()
	switch stray, exact := s.strayMemory(); {
	case !applies:
		return boolean(true)
	case stray.lack != "":
		return unknown(stray.lack)
	case stray.number < limit:
		return boolean(true)
	case !exact:
		return unknown(noProcessMemory)
	}
	return boolean(false)
}

func (s *source) describeMemory() string {
	stray, exact := s.strayMemory()
	limit, _ := s.memoryLimit()
	whose := "with no process"
	switch {
	case stray.lack != "":
		return stray.lack
	case !exact:
		whose = "and the driver does not say by whom"
	}
	return fmt.Sprintf("%s is in use %s; if that is normal here, raise sampler.idle_memory (the limit is %s)",
		units.FormatSize(stray.number), whose, units.FormatSize(limit))
}

// provenEmpty reports whether the list and the memory both show that nothing
// is on the GPU. Utilization then only trails, or its counter is stuck.
func (s *source) provenEmpty() bool {
	used, known := s.gpu.MemoryUsed.Get()
	return len(s.gpu.Processes) == 0 && known && used < emptyMemory
}

func (s *source) utilIsIdle() value {
	switch util := utilization(s.gpu); {
	case s.provenEmpty():
		return boolean(true)
	case util.lack != "":
		return util
	default:
		return boolean(util.number <= idleUtil)
	}
}

func (s *source) describeUtil() string {
	util := utilization(s.gpu)
	switch {
	case util.lack != "":
		return util.lack + ", and its memory does not prove it free; write a launch rule without idle"
	case len(s.gpu.Processes) > 0:
		return fmt.Sprintf("it is %s busy, with only a desktop or ignored programs listed", util.format(kindPercent))
	}
	return fmt.Sprintf("it is %s busy with no process listed; one may run outside this container", util.format(kindPercent))
}
