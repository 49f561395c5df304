package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// A failed call leaves zeros, which would satisfy each of these conditions.
func TestPromise2UnknownIsNeverFree(t *testing.T) {
	t.Parallel()

	t.Run("failed readings and a lost GPU", func(t *testing.T) {
		t.Parallel()
		const free = "memory_used < 1000 and not (util > 10) and processes == 0"
		h := lab.New(t, 4)
		fields := []driver.Field{driver.Util, driver.Memory, driver.ComputeList}
		for gpu, field := range fields {
			h.Driver.Fail(gpu, field, driver.Unknown)
		}
		h.Driver.Lose(3)
		if r := h.Try("free", "--when", free); r.Code != 1 || r.Stdout != "" {
			t.Errorf("free gave %+v", r)
		}
		h.Configure("rules: [{name: free, when: %s, do: [launch]}]", free)
		h.Watch()
		id := h.Submit("--", "true")
		wantWaiting(h, id, "needs 1 GPU")
		if fired := h.Events(event.RuleFired); len(fired) > 0 {
			t.Errorf("the rule has fired: %v", fired)
		}

		h.Driver.Fail(1, fields[1], driver.OK)
		if j := wantEnding(h, id, "succeeded", 1); j.GPUs[0] != 1 {
			t.Errorf("it should run on the GPU that can be read: %+v", j)
		}
	})

	t.Run("a rule that offers all", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 3)
		h.Configure("rules: [{name: all, when: index >= 0, do: [launch]}]")
		h.Watch()
		h.Status()
		h.Driver.Lose(0)
		h.Driver.Fail(1, driver.ComputeList, driver.Unknown)
		h.Driver.Fail(2, driver.Memory, driver.Unknown)
		wantWaiting(h, h.Submit("--gpu-ids", "0", "--", "true"), "lost")
		wantWaiting(h, h.Submit("--gpu-ids", "1", "--", "true"), "process list is unknown")
		wantWaiting(h, h.Submit("--memory", "1GiB", "--", "true"), "unknown memory")
	})

	t.Run("a hung driver", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Configure(launchAtOnce)
		h.Watch()
		h.AwaitEvent(event.RuleFired, "") // so the last that is known is an idle GPU, on offer
		h.Driver.Hang(true)
		testkit.Eventually(t, "a call hangs", func() bool { return len(h.Driver.Hangs()) > 0 })
		id := h.Submit("--", "true")
		testkit.Eventually(t, "the watcher says so", func() bool { return strings.Contains(h.Log(), "cannot read the GPUs") })
		wantWaiting(h, id, "cannot read the GPUs")
		if r := h.Try("free"); r.Code != 3 || r.Stdout != "" {
			t.Errorf("free gave %+v", r)
		}

		h.Driver.Hang(false)
		wantEnding(h, id, "succeeded", 1)
		h.AwaitEvent(event.SamplerRecovered, "")
	})
}
