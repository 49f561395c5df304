package model

import (
	"errors"
	"fmt"
)

// An Error is a request's failure, in words for the user who made it.
type Error struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// A Kind says whose failure it is.
type Kind string

// The kinds of Error.
const (
	Refused     Kind = "refused"     // it is well formed, and the answer is no
	Invalid     Kind = "invalid"     // it is not well formed
	Unavailable Kind = "unavailable" // the driver, the store or another host is away
	Gone        Kind = "gone"        // no watcher answers; one may again soon
)

// Errorf returns an Error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{k, fmt.Sprintf(format, args...)}
}

// Is reports whether err is an Error of this kind.
func (k Kind) Is(err error) bool {
	var failure *Error
	return errors.As(err, &failure) && failure.Kind == k
}

// ErrNoFleet answers a request that needs other hosts.
var ErrNoFleet = Refused.Errorf("this watcher is not part of a fleet; set store.redis and store.key_file in its config")
