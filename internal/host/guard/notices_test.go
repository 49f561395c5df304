package guard_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Any user may put any bytes in the lock folder.
func FuzzNotice(f *testing.F) {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		f.Fatal(err)
	}
	living, _ := json.Marshal(guard.Notice{UUIDs: []string{"a"}, Holder: self})
	timed := fmt.Sprintf(`{"uid":-1,"uuids":["a",""],"shared":true,"until":"9999-01-01T00:00:00Z","boot":%q}`, proc.Boot())
	for _, seed := range []string{
		string(living), string(living[:len(living)/2]), timed, timed + timed, "", "null", "[]", "\xff\x00",
		`{"uuids":["a"],"until":"9999-01-01T00:00:00Z","boot":"an earlier one"}`,
		`{"uuids":"a","holder":{"pid":-1}}`, `{"uid":1e99,"until":"soon"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		locks := guard.Locks(t.TempDir())
		if err := os.WriteFile(filepath.Join(string(locks), "lease.notice"), content, 0o644); err != nil {
			t.Fatal(err)
		}
		s := &sampler.Snapshot{GPUs: []sampler.GPU{{UUID: "a"}}}
		locks.Reveal(s)
		held, err := locks.Take([]string{"a"}, false, 0)
		held.Close()
		if err != nil && !errors.Is(err, guard.ErrHeld) {
			t.Fatalf("a notice made the folder unusable: %v", err)
		}
		if refused := err != nil; refused != s.Leased(0) {
			t.Errorf("taking the GPU gave %v, but its leases are %+v", err, s.Leases)
		}
		var n guard.Notice
		if json.Unmarshal(content, &n) == nil && err != nil && !slices.Contains(n.UUIDs, "a") {
			t.Errorf("the notice %+v keeps a GPU that it does not name", n)
		}
		if held, err = locks.Retake("lease", []string{"a"}, false, 0); err != nil {
			t.Errorf("the lease's own notice is in its way: %v", err)
		}
		held.Close()
	})
}
