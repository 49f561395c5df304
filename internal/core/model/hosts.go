package model

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A HostState is what a watcher publishes to its fleet.
type HostState struct {
	User     User              `json:"user"`
	Snapshot *sampler.Snapshot `json:"snapshot"`
	// Problem is set if the snapshot is not fresh.
	Problem string `json:"problem,omitempty"`
	// Held counts GPUs by owner and user. The owner of all but guests is "".
	Held map[string]map[string]int `json:"held,omitempty"`
	// MakesRoomFor lists the users for whom preemptible jobs are giving way.
	MakesRoomFor []string `json:"makes_room_for,omitempty"`
	// HeldFractions is Held for MIG instances, each of which counts as its share of the card.
	HeldFractions map[string]map[string]float64 `json:"held_fractions,omitempty"`
	// Features are those that it can run a job with.
	Features []string `json:"features,omitempty"`
	// SlackApps holds a digest of each app that it could answer for.
	SlackApps []string `json:"slack_apps,omitempty"`
}

// A Host is one watcher of the fleet.
type Host struct {
	Watcher string `json:"watcher"`
	Name    string `json:"host"`
	// System is set if it serves all users.
	System bool `json:"system"`
	// Stale is set, and Problem says why, unless the snapshot tells of the present.
	Stale   bool   `json:"stale"`
	Problem string `json:"problem,omitempty"`
	// Silent is set if the watcher itself gives no sign of life.
	Silent bool `json:"silent,omitempty"`
	// Snapshot is never nil. In a stale one every reading is unknown.
	Snapshot *sampler.Snapshot `json:"snapshot"`

	State HostState `json:"-"`
}

// Fresh returns the snapshot unless it is stale.
func (h Host) Fresh() *sampler.Snapshot {
	if h.Stale {
		return nil
	}
	return h.Snapshot
}

// Machines keeps one watcher of each host: a fresh one, and root's if there is a choice.
func Machines(hosts []Host) []Host {
	hosts = slices.Clone(hosts)
	slices.SortStableFunc(hosts, func(a, b Host) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), TrueFirst(!a.Stale, !b.Stale), TrueFirst(a.System, b.System))
	})
	return slices.CompactFunc(hosts, func(a, b Host) bool { return a.Name == b.Name })
}

// TrueFirst compares for a sort.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
