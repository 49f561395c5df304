// Package model defines the data that the core takes, keeps and gives: stored
// records, users' requests, the views that answer them, and the messages between
// watchers. All of its JSON is released, and can only grow.
package model

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/mig"
)

// A Need is what a request asks of GPUs, whoever is to hold them.
type Need struct {
	// GPUs is how many. It equals len(GPUIDs) if that is set, and may be zero.
	GPUs   int   `json:"gpus"`
	GPUIDs []int `json:"gpu_ids,omitempty"`
	// MIG asks for one instance in place of a GPU. It is a profile, or mig.Any.
	MIG string `json:"mig,omitempty"`
	// When is a further condition on each GPU.
	When string `json:"when,omitempty"`
	// Memory is the MiB that must be free on each GPU.
	Memory          float64 `json:"memory,omitempty"`
	Share           bool    `json:"share,omitempty"`
	BesideOutsiders bool    `json:"beside_outsiders,omitempty"`
	Priority        int     `json:"priority,omitempty"`
	// Preemptible takes only GPUs that nobody else wants, and gives them up when somebody does.
	Preemptible bool `json:"preemptible,omitempty"`
	// Time is the longest that the GPUs will be held; zero for no limit.
	Time time.Duration `json:"time_ns,omitempty"`
}

// AllowsGPU reports whether the need names this card, or none.
func (n *Need) AllowsGPU(index int) bool {
	return len(n.GPUIDs) == 0 || slices.Contains(n.GPUIDs, index)
}

// Suits reports whether an instance has the profile and the card that the need asks for.
func (n *Need) Suits(v mig.View) bool {
	return (n.MIG == mig.Any || n.MIG == v.Profile) && n.AllowsGPU(v.GPU().Index)
}

// LeastSize is the fewest GPUs that the need can count as.
func (n *Need) LeastSize() float64 {
	if n.MIG != "" {
		return mig.LeastFraction(n.MIG)
	}
	return float64(n.GPUs)
}

// A User is an account on this host, as the kernel named it.
type User struct {
	Name string `json:"name"`
	UID  int    `json:"uid"`
}
