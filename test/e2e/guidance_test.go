package e2e

import (
	"fmt"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestARunStaysInTheQueueAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	run := h.Start(h.Command("run", "--", "sh", "-c", "echo $GPUWATCH_JOB_ID >id; sleep 3600"))
	id := h.AwaitFile("id")
	wantWords(t, h.AwaitJob(id, "running").Reason, fmt.Sprint("PID ", run.PID))
	h.Run("cancel", id)
	if r := run.Wait(); r.Code != 143 {
		t.Errorf("the command should die of TERM: %+v", r)
	}
}

func TestWhatCouldNeverWorkIsSaidAtOnce(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure(`
notifiers: {mail: {type: email, host: 127.0.0.1, port: 1, from: gpu@example.org}}
rules: [{name: hot, when: temp > 90, do: {notify: mail}}]`)
	h.Watch()
	h.Refused(0, "has no recipient", "check")
	h.Refused(2, "has no recipient", "alert", "--when", "idle")
	h.Refused(2, "not a mail address", "alert", "--when", "idle", "--to", "bob")
	h.Refused(2, "has no recipient", "submit", "--notify", "mail", "--", "true")
	h.Refused(0, "warning", "submit", "--when", "memory_free > 500GiB", "--", "true")
	h.Refused(1, "gpuwatch wait", "free", "--when", "max_over(util, 5s) < 5")
	h.Refused(2, `"bob" in`, "free", "--when", `users == "bob"`)

	h.Write("other.yaml", "notifiers: {chat: {type: discord}}")
	h.Refused(2, "format: discord", "check", "other.yaml")
}

func TestUndrainSaysWhatItOverrules(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	h.Run("drain", "--gpu-ids", "1", "--reason", "fan")
	h.Run("drain")
	h.Refused(0, "GPU 1 is back in service; it was drained: fan", "undrain")
	h.AwaitEvent(event.GPUUndrained, "fan")
}

func TestLogsAndWhyTakeARange(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Submit("--array", "7-8", "--", "echo", "{index}")
	h.Run("wait", "--job", "1-2")
	if got := h.Run("logs", "1-9"); got != "7\n8" {
		t.Errorf("the logs are %q", got)
	}
	wantWords(t, h.Run("why", "1-2"), "Job 2 (echo)")
}

func TestAScriptCannotReleaseAJobsGPUFromThePool(t *testing.T) {
	t.Parallel()
	h, redis := lab.New(t, 2), redisserver.Start(t)
	pool := []string{"pool", "--redis-url", redis.URL()}
	h.Run(append(pool, "--redis-manage-all")...)
	h.Configure("compat: {pool: {redis: %q}}", redis.URL())
	h.Watch()
	h.AwaitJob(h.Submit("--gpu-ids", "0", "--", "sleep", "3600"), "running")
	h.Refused(1, "held by a lease", append(pool, "--release", "0")...)
}

func TestAWrapperIsNotTakenForTheHolder(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	script := h.Start(h.Program("sh", "-c", "gpu=$(timeout 600 gpuwatch acquire); echo $gpu >got; "+lab.Until("end")))
	h.AwaitFile("got")
	if leases := h.Leases(); len(leases) != 1 || *leases[0].PID != script.PID {
		t.Errorf("the script, PID %d, should hold it: %+v", script.PID, leases)
	}
}
