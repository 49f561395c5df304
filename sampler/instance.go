package sampler

import "time"

// An Instance is one part of a card that MIG has split. It has its own memory,
// and no utilization. Its processes are among those of its card.
type Instance struct {
	// Index is its slot on the card. Slots have gaps, and are used again when the
	// card is split anew. Its UUID, which begins with "MIG-", names it.
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	// Profile is its size as nvidia-smi words it, such as "1g.10gb".
	Profile string `json:"profile"`
	// Fraction is its share of the card's compute slices, from 0 to 1.
	Fraction    float64 `json:"fraction"`
	MemoryUsed  Reading `json:"memory_used"`
	MemoryFree  Reading `json:"memory_free"`
	MemoryTotal Reading `json:"memory_total"`

	// LastOutsider is a watcher's to fill in, as that of a [GPU] is.
	LastOutsider time.Time `json:"last_outsider,omitzero"`
}
