package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

// jobScript is every job and every holder: job ORDER SECONDS CODE OCCUPY. It notes
// its start and its end, also if it is told to end early.
const jobScript = `#!/bin/sh
ulimit -S -f unlimited
order=$1
note() {
	echo "{\"what\":\"$1\",\"order\":$order,\"job\":${GPUWATCH_JOB_ID:-0},\"pid\":$$,\"gpus\":\"$CUDA_VISIBLE_DEVICES\",$2}" >>'%s'
}
end() { trap '' TERM; note end "\"code\":$1"; exit $1; }
while read -r key uid _; do [ "$key" = Uid: ] && break; done </proc/$$/status
trap 'end 143' TERM
note start "\"uid\":$uid,\"env\":\"$SUBMITTER_SECRET$WATCHER_SECRET\""
case $4,$CUDA_VISIBLE_DEVICES in true,[0-9]*) %s; esac
sleep $2 & wait
end $3
`

// terminated is the code with which the script ends on TERM.
const terminated = 143

// A record is a file to which the jobs and the test append. The order of its
// lines is the order of events, so no check depends on a clock.
type record struct {
	*os.File
	t *testing.T
}

// An entry is a line of the record. Its kind says which fields are set.
type entry struct {
	What  kind   `json:"what"`
	Site  int    `json:"site,omitempty"`
	Order int    `json:"order,omitempty"`
	Job   int    `json:"job,omitempty"`
	PID   int    `json:"pid,omitempty"`
	GPUs  string `json:"gpus,omitempty"`
	UID   int    `json:"uid,omitempty"`
	Env   string `json:"env,omitempty"`
	Code  int    `json:"code,omitempty"`
	Note  string `json:"note,omitempty"`
}

type kind string

const (
	// A job writes these two.
	started kind = "start"
	ended   kind = "end"
	// These come before the action.
	ordered   kind = "order"
	cancelled kind = "cancel"
	retried   kind = "retry"
	orphaned  kind = "orphan" // its supervisor is killed
	opened    kind = "open"
	// These come after it.
	closed      kind = "close" // a site has had a sample of a GPU that is not free
	hooked      kind = "hook"
	leaked      kind = "leak"
	signalled   kind = "signal"      // a bystander has died
	unconfirmed kind = "unconfirmed" // a cancel has reported a failure
	// comment is for whoever reads the record of a run that failed.
	comment kind = "comment"
)

func newRecord(t *testing.T, path string) record {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = file.Chmod(0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return record{file, t}
}

func (r record) add(e entry) {
	if err := json.NewEncoder(r).Encode(e); err != nil {
		r.t.Error(err)
	}
}

func (r record) entries() (all []entry) {
	data, err := os.ReadFile(r.Name())
	if err != nil {
		r.t.Fatal(err)
	}
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			r.t.Fatalf("the record has %q: %v", line, err)
		}
		all = append(all, e)
	}
	return all
}
