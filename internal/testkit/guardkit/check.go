package guardkit

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// CheckLease fails the test unless a lease from an untrusted store is safe to
// show and to save.
func CheckLease(t testing.TB, lease sampler.Lease) {
	t.Helper()
	for _, s := range []string{lease.ID, string(lease.User), lease.Host, lease.Note} {
		if s != text.Line(s) {
			t.Errorf("the lease has the unsafe text %q", s)
		}
	}
	if !lease.Foreign || lease.Memory < 0 || slices.ContainsFunc(lease.GPUs, func(index int) bool { return index < 0 }) {
		t.Errorf("the lease is %+v", lease)
	}
	// Another host may encode it in its own zone.
	east := lease.Since.In(time.FixedZone("", 14*60*60))
	if _, err := json.Marshal([]any{lease, east}); err != nil {
		t.Errorf("the lease cannot be saved: %v", err)
	}
}
