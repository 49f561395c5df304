package keyset

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

func FuzzOwner(f *testing.F) {
	f.Add(`{"version":1,"host":"gpu01"}`)
	f.Add(`{"version":1,"host":"\u001b[2J\n"}`)
	f.Add(`{"version":2,"host":"gpu01"}`)
	f.Add(`{"version":1e99,"host":"gpu01"}`)
	f.Add(`{"version":1,"host":7}`)
	f.Fuzz(func(t *testing.T, value string) {
		err := New(nil, "GPU_HOST", "gpu01").check(value)
		var o owner
		mine := json.Unmarshal([]byte(value), &o) == nil && o.Host == "gpu01" && o.Version <= version
		switch {
		case mine != (err == nil):
			t.Errorf("the owner is %+v, and the error is %v", o, err)
		case err != nil && (!errors.Is(err, ErrRefused) || err.Error() != text.Line(err.Error())):
			t.Errorf("the error is %q", err)
		}
	})
}
