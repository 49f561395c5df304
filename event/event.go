// Package event defines the Event that rules, notifiers and the history share.
package event

import (
	"crypto/rand"
	"encoding/hex"
	"time"
)

// An Event is something that happened on a host. Anyone on that host may read
// it, so it holds no arguments, environment, output or secrets. Its strings
// may hold any character: whoever shows them must escape them.
type Event struct {
	Type Type `json:"type"`
	// ID stays the same when a delivery is repeated, so receivers can drop copies.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Host string    `json:"host"`
	// Message is one line for people, without the host.
	Message string `json:"message"`

	Rule string `json:"rule,omitempty"`
	// GPUs holds indices.
	GPUs  []int  `json:"gpus,omitempty"`
	Job   int64  `json:"job,omitempty"`
	User  string `json:"user,omitempty"`
	Lease string `json:"lease,omitempty"`
	// By is who asked for it, where a person did.
	By string `json:"by,omitempty"`
	// Since is when the condition began to hold.
	Since time.Time `json:"since,omitzero"`
	// ExitCode is that of a job that ended.
	ExitCode *int `json:"exit_code,omitempty"`
	// Cards describes the GPUs as they were at the time.
	Cards []Card `json:"cards,omitempty"`
	// Processes are those that the event is about.
	Processes []Process `json:"processes,omitempty"`
}

// A Card is what a message says of a GPU. Memory is in MiB, and a nil reading
// was unavailable.
type Card struct {
	Index       int      `json:"index"`
	UUID        string   `json:"uuid"`
	Name        string   `json:"name"`
	Util        *float64 `json:"util"`
	MemoryFree  *float64 `json:"memory_free"`
	MemoryTotal *float64 `json:"memory_total"`
	Temp        *float64 `json:"temp"`
}

// A Process is what a message says of a process on a GPU.
type Process struct {
	PID     int      `json:"pid"`
	User    string   `json:"user"`
	Command string   `json:"command"`
	GPU     int      `json:"gpu"`
	Memory  *float64 `json:"memory"`
}

// NewID returns a random id for an event.
func NewID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return hex.EncodeToString(b[:])
}
