package nvml

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
)

func TestOnlyTheCardsOwnXidsAreFaults(t *testing.T) {
	h := newHost(t, 2)
	h.Fail(1, driver.Events, driver.NotSupported)
	h.sample()
	harmless := []int{8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 68, 69, 94, 109, 63, 92, 93, 121, 137}
	for _, xid := range harmless {
		h.Xid(0, xid)
	}
	s := h.sample()
	equal(t, s.GPUs[0].Xids, harmless)
	equal(t, []string{s.GPUs[0].Unfit(), s.GPUs[1].Unfit()}, []string{"", ""})

	const unlisted = 199
	for _, xid := range []int{48, 62, 64, 74, 79, 95, 119, 120, 140, unlisted} {
		h.Xid(0, xid)
		h.Xid(0, 45)
		equal(t, h.gpu(0).Xids, []int{xid, 45})
		if g := h.gpu(0); g.Xids != nil || g.FaultClears || !strings.Contains(g.Fault, fmt.Sprintf("(Xid %d); reboot", xid)) {
			t.Errorf("an Xid is told once and its fault stays; got %+v", g)
		}
		h.close()
		equal(t, h.gpu(0).Fault, "")
	}
}

func TestAFaultThatTheCardReportsLastsUntilItClears(t *testing.T) {
	h := newHost(t, 1)
	for _, tc := range []struct {
		field driver.Field
		value int
		words string
	}{
		{driver.Remap, 1, "row remapping is pending"},
		{driver.Remap, 2, "replace the card"},
		{driver.Recovery, 1, "asks for a reset"},
		{driver.Recovery, 2, "reboot"},
		{driver.Recovery, 3, "traffic between the GPUs"},
		{driver.Recovery, 5, "nvidia-smi -q"},
	} {
		h.Set(0, tc.field, tc.value)
		h.Xid(0, 63) // which has a sound card asked again at once
		h.sample()
		h.Fail(0, tc.field, driver.Unknown)
		if g := h.gpu(0); !strings.Contains(g.Fault, tc.words) || !g.FaultClears {
			t.Errorf("%s %d: got %+v", tc.field, tc.value, g)
		}
		h.Fail(0, tc.field, driver.OK)
		h.Set(0, tc.field, 0)
		equal(t, h.gpu(0).Fault, "")
	}
	h.Set(0, driver.Recovery, -1)
	h.close()
	equal(t, h.gpu(0).Fault, "")
}

func TestThrottled(t *testing.T) {
	h := newHost(t, 1)
	const idle, powerCap = 1, 4
	for reasons, want := range map[int]*bool{idle: new(false), powerCap: new(false), 8: new(true), 32: new(true), 64: new(true), 128: new(true), -1: nil} {
		h.Set(0, driver.Throttle, reasons)
		g := h.gpu(0)
		equal(t, g.Throttled, want)
		equal(t, g.Unfit(), "")
	}
}
