package e2e

import (
	"slices"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
)

func TestAnAlertOutlivesARestartAndReservesForItsUser(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 3), mailserver.Start(t, mailserver.Options{})
	h.Configure("%s", mailNotifier(mail))
	h.Outsider(0)
	finishing := h.Outsider(1)
	h.Watch()
	h.Refused(2, `did you mean "util"`, "alert", "--when", "utl < 5")
	h.Refused(1, "3 GPUs", "alert", "--when", "idle", "--gpus", "4")
	h.Run("acquire", "--gpu-ids", "2", "--ttl", "1h")
	h.Run("alert", "--cancel", h.Run("alert", "--when", "temp > 150", "--keep"))
	id := h.Run("alert", "--when", "memory_free > 40GiB", "--gpus", "2", "--reserve", "30m", "--to", "alice@example.org")

	h.Watcher().Kill()
	finishing.Kill()
	h.Watch()
	wantWords(t, h.Run("why", "alert-"+id), "memory_free > 40GiB")
	wantWords(t, h.Run("alert", "--list"), "memory_free > 40GiB") // GPU 2 has room, but cannot be reserved
	h.Run("release")

	m := mail.Wait(1)[0]
	if !slices.Equal(m.To, []string{"alice@example.org"}) {
		t.Errorf("it went to %v", m.To)
	}
	wantWords(t, m.Text, "GPUs 1 and 2 are free, and yours until", "can still take them")
	wantOutput(h, "[]", "alert", "--list", "--json")

	// No rule offers GPU 1 so soon after an outsider.
	wantOutput(h, "1", "acquire", "--gpu-ids", "1", "--ttl", "1h", "--no-wait")
	wantLeased(h, "[2] [1]")
	wantOutput(h, "2", "run", "--no-wait", "--", "printenv", "CUDA_VISIBLE_DEVICES")
	if fired := h.Events(event.RuleFired); len(fired) != 1 {
		t.Errorf("the alert should fire once: %v", fired)
	}
}

func TestARuleReservesAGPUAgainstOtherUsers(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure("rules: [{name: for-bob, when: idle, once: true, do: {allocate: {user: bob, gpus: 1, ttl: 1h}}}]")
	h.Watch()
	awaitPrinted(h, "bob's reservation holds GPU")
	h.Refused(1, "no GPU now", "acquire", "--gpus", "2", "--no-wait")
	wantWords(t, h.Run("leases"), "bob", "reserved by for-bob")
	h.Run("release", h.Leases()[0].ID)
	wantOutput(h, "0,1", "acquire", "--gpus", "2", "--no-wait")
}
