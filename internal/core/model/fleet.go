package model

// AnyHost lets a job run on whichever host of the fleet has room first.
const AnyHost = "any"

// An Offer says which other hosts may run a submission's jobs, and what they
// must have for it.
type Offer struct {
	// Host is a name, or AnyHost.
	Host string `json:"host"`
	Dir  Raw    `json:"dir"`
	// Path is the submitter's PATH.
	Path Raw `json:"path"`
	// NotHere says why the host that accepted the jobs cannot run them itself.
	NotHere string `json:"not_here,omitempty"`
}

// An Assignment is an owner's record that it gave an attempt to another watcher.
type Assignment struct {
	// Fraction is that of the bid, if it was of a MIG instance.
	Fraction float64 `json:"fraction,omitempty"`

	Watcher string `json:"watcher"`
	Host    string `json:"host"`
	// Token names the bid that won. No other attempt bears it.
	Token string `json:"token"`
}

// An Origin is a watcher's record of whose attempt it runs.
type Origin struct {
	// Assignment names the owner.
	Assignment
	Job int64 `json:"job"`
	// Attempt is its number there, or zero if the owner is too old to say.
	Attempt int `json:"attempt,omitempty"`
	// Tail is set if the owner wants the end of the log with the result.
	Tail bool `json:"tail,omitempty"`
	// Reported is set once the owner has committed the result.
	Reported bool `json:"told,omitempty"`
}
