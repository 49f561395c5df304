package model_test

import (
	"encoding/json"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func FuzzRawKeepsEveryByte(f *testing.F) {
	for _, seed := range []string{"", "train.py", "caf\xe9", "\ufffd", `{"base64":"AA=="}`, "\x00<\n>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		var back model.Raw
		data, err := json.Marshal(model.Raw(word))
		if err == nil {
			err = json.Unmarshal(data, &back)
		}
		if err != nil || string(back) != word {
			t.Errorf("%q came back from %s as %q: %v", word, data, back, err)
		}
	})
}

// A watcher reads what its predecessor stored, so these names cannot change.
func TestStoredRecordsAreReadWhole(t *testing.T) {
	const at, process = `"2026-01-05T09:20:51Z"`, `{"boot":"b","namespace":"n","pid":41,"start":9}`
	rewrite[model.Job](t, `{"id":7,"submission":5,"name":"fit","args":["python",{"base64":"/w=="}],"output":"/out","index":0,`+
		`"state":"timed_out","reason":"r","attempt":2,"gpus":[1],"started":`+at+`,"ended":`+at+`,"exit_code":0,"peak_memory":1.5,`+
		`"retried":1,"cancelling":true,"orphaned":true}`)
	rewrite[model.Submission](t, `{"id":5,"user":{"name":"alice","uid":1000},"submitted":`+at+`,"need":{"gpus":1,"gpu_ids":[1],"when":"idle",`+
		`"memory":8,"share":true,"beside_outsiders":true,"priority":-1,"time_ns":60},"after":[3],"retries":1,"max_running":2,"notify":["mail"],"failure_told":true}`)
	rewrite[model.JobEnvironment](t, `{"dir":"/home/alice","env":["A=b"],"umask":18,"gid":100,"groups":[44]}`)
	rewrite[model.Lease](t, `{"id":"l","user":{"name":"alice","uid":1000},"uuids":["GPU-a"],"gpus":[1],"job":7,"holder":`+process+
		`,"supervisor":`+process+`,"since":`+at+`,"expires":`+at+`,"shared":true,"memory":8}`)
}

func rewrite[Record any](t *testing.T, stored string) {
	t.Helper()
	var record Record
	if err := json.Unmarshal([]byte(stored), &record); err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(record); err != nil || string(again) != stored {
		t.Errorf("read  %s\nwrote %s: %v", stored, again, err)
	}
}

func TestTallyFollowsAJobsLife(t *testing.T) {
	got := model.Tally(map[model.State]int{model.TimedOut: 1, model.Failed: 0, model.Queued: 9})
	if want := "9 queued, 1 timed out"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
