package web

import (
	"cmp"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

type host struct {
	Name string `json:"name"`
	// Stale says why nothing is known of the host now.
	Stale     string          `json:"stale,omitempty"`
	Simulated bool            `json:"simulated"`
	Driver    sampler.Text    `json:"driver"`
	CPU       sampler.Reading `json:"cpu"`
	RAM       sampler.Reading `json:"ram"`
	Cards     []card          `json:"cards"`
}

type card struct {
	Index int       `json:"index"`
	Name  string    `json:"name"`
	State cardState `json:"state"`
	// Note says what is wrong with it.
	Note        string          `json:"note,omitempty"`
	Util        sampler.Reading `json:"util"`
	MemoryUsed  sampler.Reading `json:"memory_used"`
	MemoryTotal sampler.Reading `json:"memory_total"`
	Temp        sampler.Reading `json:"temp"`
	Power       sampler.Reading `json:"power"`
	Holders     []holder        `json:"holders,omitempty"`
	// Instances are those of a split card, and have its holders. The Name of each is its profile.
	Instances []card `json:"instances,omitempty"`
}

type cardState string

const (
	cardFree        cardState = "free"
	cardBusy        cardState = "busy"
	cardLeased      cardState = "leased"
	cardUnavailable cardState = "unavailable"
	cardSplit       cardState = "split"
	cardUnknown     cardState = "unknown"
	cardStale       cardState = "stale"
)

// idle is the rules' own test, so that the page and a rule never disagree.
var idle = sync.OnceValue(func() *rules.Expr {
	expr, _ := rules.Compile("idle", rules.GPU) // a field by itself always compiles
	return expr
})

// newHost takes from a stale snapshot only which cards there were.
func newHost(name string, s *sampler.Snapshot, stale string) host {
	s = cmp.Or(s, &sampler.Snapshot{})
	h := host{Name: name, Stale: stale, Simulated: s.Simulated, Driver: s.Driver, Cards: []card{}}
	if stale != "" {
		for _, gpu := range s.GPUs {
			h.Cards = append(h.Cards, card{Index: gpu.Index, Name: gpu.Name, State: cardStale})
		}
		return h
	}
	h.CPU, h.RAM = s.CPU, s.RAM
	for i := range s.GPUs {
		h.Cards = append(h.Cards, newCard(s, i))
	}
	return h
}

func newCard(s *sampler.Snapshot, position int) card {
	gpu := &s.GPUs[position]
	c := card{
		Index: gpu.Index, Name: gpu.Name, State: stateOf(s, position), Note: text.Line(gpu.Unfit()), Util: gpu.Util,
		MemoryUsed: gpu.MemoryUsed, MemoryTotal: gpu.MemoryTotal, Temp: gpu.Temp, Power: gpu.Power, Holders: holdersOf(s, gpu),
	}
	for _, view := range mig.ViewsOf(s, gpu) {
		instance := newCard(view.Snapshot, 0)
		instance.Index, instance.Name = view.Index, view.Profile
		// What is wrong with an instance is wrong with its card, and is said once.
		c.Note, c.Holders, instance.Note = instance.Note, nil, ""
		if c.Instances = append(c.Instances, instance); c.Note == "" {
			c.State = cardSplit
		}
	}
	return c
}

func stateOf(s *sampler.Snapshot, position int) cardState {
	switch gpu, free := &s.GPUs[position], idle().Match(s, position); {
	case gpu.Unfit() != "":
		return cardUnavailable
	case s.Leased(gpu.Index):
		return cardLeased
	case free == rules.True:
		return cardFree
	case free == rules.False:
		return cardBusy
	}
	return cardUnknown
}
