package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestJobsGetMIGInstancesByUUID(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Driver.Split(0, "3g.40gb", "-", "1g.10gb")
	large, small := driver.InstanceUUID(0, 0), driver.InstanceUUID(0, 2)
	h.Configure("rules: [%s]", offerIdle)
	h.Watch()
	h.Refused(1, "--mig", "submit", "--", "true")

	submit := func(name string) string {
		script := fmt.Sprintf("%s; echo $CUDA_VISIBLE_DEVICES >%s; %s", h.Driver.Occupy(2000, 50), name, lab.Until(name+".end"))
		return h.Submit("--mig", "any", "--", "sh", "-c", script)
	}
	first, _, third := submit("first"), submit("second"), submit("third")
	if got := strings.Fields(h.AwaitFile("first") + " " + h.AwaitFile("second")); !slices.Equal(got, []string{small, large}) {
		t.Fatalf("the jobs see %v, want the small instance and then the large one", got)
	}
	testkit.Eventually(t, "both processes are known as their jobs'", func() bool {
		processes := h.Status().GPUs[0].Processes
		return len(processes) == 2 && processes[0].Lease != "" && processes[1].Lease != ""
	})
	if out := h.Run("status"); !strings.Contains(out, "0.2  MIG 1g.10gb") {
		t.Errorf("status does not show the instance:\n%s", out)
	}

	h.Watcher().Kill()
	h.Watch()
	h.AwaitReason(third, "needs a MIG instance: 2 run jobs")
	h.Write("first.end", "")
	h.AwaitJob(first, "succeeded")
	h.AwaitJob(third, "running")
	type job struct {
		GPUs    []int
		Devices []string
	}
	if jobs := lab.JSON[[]job](h, "queue", "--json"); len(jobs) != 2 || !slices.Equal(jobs[1].GPUs, []int{0}) || !slices.Equal(jobs[1].Devices, []string{small}) {
		t.Errorf("the jobs have %v, want the last on %s of GPU 0", jobs, small)
	}
}

func TestTheDashboardShowsInstancesUnderTheirCard(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Driver.Split(1, "3g.40gb", "1g.10gb")
	h.Configure("rules: [%s]\nweb: {listen: 0}", offerIdle)
	h.Watch()
	h.Run("acquire", "--mig", "3g.40gb", "--ttl", "1h", "--note", "my thesis")
	b := openBrowser(h, dashboardIn(t, h.Log))
	b.await(".card.split .instance", "my thesis")
	b.await("#summary", "1 of 2 MIG instances free")
	b.checkPage()
}

func TestWatchersShareASplitCardAndNoInstance(t *testing.T) {
	t.Parallel()
	for _, guard := range []string{"locks", "Redis"} {
		t.Run(guard, func(t *testing.T) {
			t.Parallel()
			a, store := lab.New(t, 1), ""
			b := a.Neighbour()
			if guard == "Redis" {
				store = fmt.Sprintf("store: {redis: %q}", redisserver.Start(t).URL())
				b.Env = append(b.Env, "GPUWATCH_LOCK_DIR="+b.Path("locks"))
			}
			a.Driver.Split(0, "1g.10gb", "1g.10gb")
			for _, h := range []*lab.Host{a, b} {
				h.Configure("host: gpu01\nsampler: {interval: 200ms}\nrules: [%s]\n%s", offerIdle, store)
				h.Watch()
			}
			acquire := []string{"acquire", "--mig", "1g.10gb", "--ttl", "1h"}
			wantOutput(a, driver.InstanceUUID(0, 0), acquire...)
			wantOutput(b, driver.InstanceUUID(0, 1), acquire...)
			a.Refused(1, "no GPU now", append(acquire, "--no-wait")...)
			b.Run("release")
			wantOutput(a, driver.InstanceUUID(0, 1), acquire...)
		})
	}
}
