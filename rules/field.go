package rules

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A field is a line of the one table, which feeds the compiler, its hints, the
// linter, explanations and the reference.
type field struct {
	name string
	kind kind
	doc  string
	read func(*source) value

	// For the linter. Numbers start at 0, unless they are signed, and end at
	// most, if that is set or follows from the kind.
	most    float64
	whole   bool
	signed  bool
	choices []string
	// large marks a size for which a few MiB are hardly ever meant.
	large bool
	// sensor marks a reading that a card may lack.
	sensor bool
	// listed marks a GPU's field that is never true or known without its process list.
	listed bool
	// label names a value that a rule's message shows if the rule reads it.
	label string

	slot int // in a row
}

func fieldsOf(subject Subject) []*field { return fieldTable()[subject] }

var fieldTable = sync.OnceValue(func() map[Subject][]*field {
	table := map[Subject][]*field{GPU: gpuFields(), Host: hostFields(), Process: processFields(), Lease: leaseFields(), Event: eventFields()}
	for _, f := range gpuFields() {
		f.name = "gpu." + f.name
		table[Process] = append(table[Process], f)
	}
	for subject := range table {
		table[subject] = append(table[subject], clockFields()...)
		for i, f := range table[subject] {
			f.slot = i
		}
	}
	return table
})

func gpuFields() []*field {
	return []*field{
		{name: "index", kind: kindNumber, whole: true, doc: "the card's number, as nvidia-smi shows it",
			read: func(s *source) value { return number(s.gpu.Index) }},
		{name: "uuid", kind: kindText, doc: "the card's UUID",
			read: func(s *source) value { return optional(s.gpu.UUID, "the UUID is not reported") }},
		{name: "name", kind: kindText, doc: "the card's model",
			read: func(s *source) value { return optional(s.gpu.Name, "the model is not reported") }},
		{name: "host", kind: kindText, doc: "the host's name", read: (*source).host},
		{name: "util", kind: kindPercent, sensor: true, doc: "utilization",
			read: func(s *source) value { return utilization(s.gpu) }},
		{name: "memory_used", kind: kindSize, sensor: true, doc: "memory in use, without the driver's reserve",
			read: func(s *source) value { return memory(s.gpu, s.gpu.MemoryUsed) }},
		{name: "memory_free", kind: kindSize, sensor: true, large: true, doc: "memory that a program could get",
			read: func(s *source) value { return memory(s.gpu, s.gpu.MemoryFree) }},
		{name: "memory_total", kind: kindSize, sensor: true, large: true, doc: "all of the card's memory",
			read: func(s *source) value { return memory(s.gpu, s.gpu.MemoryTotal) }},
		{name: "memory_ratio", kind: kindRatio, sensor: true, doc: "`memory_used` over `memory_total`", read: (*source).memoryRatio},
		{name: "temp", kind: kindTemperature, signed: true, most: 200, sensor: true, label: "the temperature", doc: "temperature",
			read: func(s *source) value { return sensor(s.gpu, s.gpu.Temp, "the card reports no temperature") }},
		{name: "power", kind: kindPower, sensor: true, label: "the power draw", doc: "power draw",
			read: func(s *source) value { return sensor(s.gpu, s.gpu.Power, "the card reports no power draw") }},
		{name: "power_limit", kind: kindPower, sensor: true, doc: "the limit on power draw",
			read: func(s *source) value { return sensor(s.gpu, s.gpu.PowerLimit, "the card reports no power limit") }},
		{name: "fan", kind: kindPercent, sensor: true, label: "the fan speed", doc: "fan speed",
			read: func(s *source) value { return sensor(s.gpu, s.gpu.Fan, "the card reports no fan") }},
		{name: "throttled", kind: kindBool, sensor: true, doc: "heat or the hardware slows it down; its power limit does not count", read: (*source).throttled},
		{name: "processes", kind: kindNumber, whole: true, sensor: true, listed: true, doc: "how many processes of any kind are on it",
			read: func(s *source) value { return listed(s.gpu, number(len(s.gpu.Processes))) }},
		{name: "users", kind: kindTexts, listed: true, doc: "the owners of those processes; `\"?\"` stands for one that is not known", read: (*source).users},
		{name: "leased", kind: kindBool, doc: "a lease holds it",
			read: func(s *source) value { return boolean(s.snapshot.Leased(s.gpu.Index)) }},
		{name: "healthy", kind: kindBool, doc: "it can be read and has no fault",
			read: func(s *source) value { return boolean(s.gpu.Error == "" && s.gpu.Fault == "") }},
		{name: "idle", kind: kindBool, listed: true, doc: "it is fit to be given out, and nobody uses it", read: (*source).idle},
		{name: "outsiders", kind: kindNumber, whole: true, listed: true, doc: "how many processes occupy it without a lease",
			read: func(s *source) value { return listed(s.gpu, number(outsiders(s.gpu))) }},
		{name: "since_outsider", kind: kindDuration, listed: true, doc: "the time since an outsider was last seen on it; endless if never", read: (*source).sinceOutsider},
	}
}

func hostFields() []*field {
	return []*field{
		{name: "host", kind: kindText, doc: "the host's name", read: (*source).host},
		{name: "gpus", kind: kindNumber, whole: true, label: "the number of GPUs", doc: "how many GPUs it has, lost ones included",
			read: func(s *source) value { return number(len(s.snapshot.GPUs)) }},
		{name: "cpu", kind: kindPercent, label: "CPU use", doc: "CPU use, over all cores",
			read: func(s *source) value { return reading(s.snapshot.CPU, "the sample has no CPU use") }},
		{name: "ram", kind: kindPercent, label: "RAM use", doc: "main memory in use",
			read: func(s *source) value { return reading(s.snapshot.RAM, "the sample has no RAM use") }},
		{name: "queued", kind: kindNumber, whole: true, label: "the number of waiting jobs", doc: "how many jobs wait",
			read: func(s *source) value { return reading(s.snapshot.Queued, "only a watcher knows the queue") }},
		{name: "running", kind: kindNumber, whole: true, label: "the number of running jobs", doc: "how many jobs run",
			read: func(s *source) value { return reading(s.snapshot.Running, "only a watcher knows the queue") }},
	}
}

func processFields() []*field {
	return []*field{
		{name: "pid", kind: kindNumber, whole: true, doc: "the process id",
			read: func(s *source) value { return number(s.process.PID) }},
		{name: "user", kind: kindText, doc: "its owner",
			read: func(s *source) value { return optional(s.process.User, unresolved) }},
		{name: "command", kind: kindText, doc: "the program's name, without arguments",
			read: func(s *source) value { return optional(s.process.Command, unresolved) }},
		{name: "kind", kind: kindText, choices: []string{"compute", "graphics", "mps"}, doc: "`\"compute\"`, `\"graphics\"` or `\"mps\"`",
			read: func(s *source) value { return optional(s.process.Kind, "the kind is not reported") }},
		{name: "memory", kind: kindSize, doc: "its memory on this GPU",
			read: func(s *source) value { return reading(s.process.Memory, noProcessMemory) }},
		{name: "util", kind: kindPercent, doc: "its own share of this GPU's utilization",
			read: func(s *source) value { return reading(s.process.Util, "utilization is not reported by process") }},
		{name: "age", kind: kindDuration, doc: "the time since it started",
			read: func(s *source) value { return s.since(s.process.Started) }},
		{name: "leased", kind: kindBool, doc: "it belongs to a lease",
			read: func(s *source) value { return boolean(s.process.Lease != "") }},
		{name: "gpu", kind: kindNumber, whole: true, doc: "the index of its GPU",
			read: func(s *source) value { return number(s.gpu.Index) }},
	}
}

func leaseFields() []*field {
	return []*field{
		{name: "user", kind: kindText, doc: "its holder",
			read: func(s *source) value { return optional(s.lease.User, "the lease names no user") }},
		{name: "job", kind: kindNumber, whole: true, doc: "the id of its job; 0 if it has none",
			read: func(s *source) value { return number(jobOf(s.lease)) }},
		{name: "age", kind: kindDuration, doc: "the time since it was granted",
			read: func(s *source) value { return s.since(s.lease.Since) }},
		{name: "util", kind: kindPercent, doc: "the utilization of the busiest of its GPUs", read: (*source).leaseUtil},
		{name: "memory", kind: kindSize, doc: "the GPU memory of its processes, in all", read: (*source).leaseMemory},
		{name: "processes", kind: kindNumber, whole: true, doc: "how many of its processes are on its GPUs", read: (*source).leaseProcesses},
	}
}

func eventFields() []*field {
	var types []string
	for _, t := range event.Types() {
		types = append(types, string(t))
	}
	return []*field{
		{name: "type", kind: kindText, choices: types, doc: "what happened, such as `\"job.failed\"`",
			read: func(s *source) value { return word(s.event.Type) }},
		{name: "host", kind: kindText, doc: "where it happened",
			read: func(s *source) value { return word(s.event.Host) }},
		{name: "message", kind: kindText, doc: "its line for people",
			read: func(s *source) value { return word(s.event.Message) }},
		{name: "rule", kind: kindText, doc: "the rule behind it; empty if none",
			read: func(s *source) value { return word(s.event.Rule) }},
		{name: "user", kind: kindText, doc: "whom it concerns; empty if nobody",
			read: func(s *source) value { return word(s.event.User) }},
		{name: "by", kind: kindText, doc: "who asked for it; empty unless a person did",
			read: func(s *source) value { return word(s.event.By) }},
		{name: "job", kind: kindNumber, whole: true, doc: "the id of its job; 0 if it has none",
			read: func(s *source) value { return number(s.event.Job) }},
		{name: "gpus", kind: kindNumbers, doc: "the indices of its GPUs", read: (*source).eventGPUs},
		{name: "exit_code", kind: kindNumber, whole: true, signed: true, doc: "that of a job that ended; otherwise unknown", read: (*source).exitCode},
	}
}

func clockFields() []*field {
	weekdays := []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	return []*field{
		{name: "hour", kind: kindNumber, whole: true, most: 23, doc: "the hour of the local time, 0 to 23",
			read: func(s *source) value { return number(s.now.Hour()) }},
		{name: "weekday", kind: kindText, choices: weekdays, doc: "`\"mon\"` to `\"sun\"`",
			read: func(s *source) value { return word(weekdays[s.now.Weekday()]) }},
	}
}

// suggestField returns the way out of a name that subject does not have.
func suggestField(name string, subject Subject) string {
	names := func(s Subject) (list []string) {
		for _, f := range fieldsOf(s) {
			list = append(list, f.name)
		}
		return list
	}
	own := names(subject)
	for _, meant := range []string{"gpu." + name, strings.TrimPrefix(name, string(subject)+".")} {
		if slices.Contains(own, meant) {
			return fmt.Sprintf("did you mean %q?", meant)
		}
	}
	hint := text.Suggest(name, own)
	for _, other := range []Subject{GPU, Host, Process, Lease} {
		if subject != Event && slices.Contains(names(other), name) {
			return fmt.Sprintf("it is a field of each: %s; for a %s, %s", other, subject, hint)
		}
	}
	return hint
}
