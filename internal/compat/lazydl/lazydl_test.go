package lazydl

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// What this guard shares with the others is tested in internal/host/guard/foreign.

func start(t *testing.T) (*redisserver.Server, *guardkit.Watcher) {
	t.Parallel()
	server := redisserver.Start(t)
	return server, guardkit.NewWatcher(t, NewGuard(server.Client(), "", "gpu01"))
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestDeadEntriesGoAndLivingOnesHoldTheirGPUs(t *testing.T) {
	server, w := start(t)
	client, ctx := server.Client(), t.Context()
	dead, kill := guardkit.Process(t)
	kill()
	me, other := guardkit.Self().PID, 1
	waiting := fmt.Sprintf(`{"task_id":"w","system_pid":%d,"cuda":"3"}`, me)
	client.HSet(ctx, occupiedKey,
		"not its task_id", fmt.Sprintf(`{"task_id": "d", "system_pid": "%d", "cuda_devices": "3"}`, dead.PID),
		"mine", fmt.Sprintf(`{"task_id": "mine", "system_pid": %d, "processing_unit": "0, 1"}`, me))
	client.HSet(ctx, runningKey,
		"d", fmt.Sprintf(`{"task_id": 5, "system_pid": %d, "cuda": "3"}`, dead.PID),
		"mine", fmt.Sprintf(`{"task_id": "mine", "system_pid": %d, "cuda": [0]}`, me),
		"on the CPU", fmt.Sprintf(`{"system_pid": %d, "cuda": "-1"}`, me),
		"root's", fmt.Sprintf(`{"system_pid": "%d", "cuda_devices": 2}`, other))
	client.RPush(ctx, queueKey, fmt.Sprintf(`{ "system_pid" : %d, "note": "\u4efb" }`, dead.PID), waiting)

	w.Sees("0,1 2")
	w.Raised(event.LeaseReaped, event.LeaseReaped, event.LeaseReaped)
	same(t, client.HKeys(ctx, occupiedKey).Val(), []string{"mine"})
	same(t, slices.Sorted(slices.Values(client.HKeys(ctx, runningKey).Val())), []string{"mine", "on the CPU", "root's"})
	same(t, client.LRange(ctx, queueKey, 0, -1).Val(), []string{waiting})
	w.Held(w.Lease("1", 2, 3))
	w.Granted(w.Lease("1", 3))
}

func TestWhatIsMalformedIsReportedOnceAndLeft(t *testing.T) {
	server, w := start(t)
	server.Do("hset", runningKey, "a", "not JSON", "b", `{"system_pid": 0}`, "c", `{"system_pid": 1, "cuda": "all"}`)
	server.Do("set", occupiedKey, "junk")
	for range 3 {
		w.Sees("")
	}
	w.Raised(slices.Repeat([]event.Type{event.StoreFailed}, 4)...)
	same(t, server.Client().HLen(t.Context(), runningKey).Val(), 3)
	same(t, server.Client().Get(t.Context(), occupiedKey).Val(), "junk")
}

func TestThePublishedKeys(t *testing.T) {
	server, w := start(t)
	client, known := server.Client(), sampler.Known
	published := func() map[string]string {
		values := map[string]string{}
		for _, key := range client.Keys(t.Context(), "GPU *").Val() {
			values[key] = client.Get(t.Context(), key).Val()
		}
		return values
	}
	server.Do("set", "GPU info --> 1 utilization 3%  Free memory 0B", "the old janitor's")
	sleep, _ := guardkit.Process(t)
	w.Now.GPUs = []sampler.GPU{
		{Index: 1, Util: known(95), MemoryTotal: known(81559), MemoryUsed: known(60000), MemoryFree: known(21080), Processes: []sampler.Process{
			{PID: sleep.PID, StartTicks: sleep.Start, User: "bob", Memory: known(60000), Started: w.Now.Time.Add(-3723 * time.Second)},
			{PID: sleep.PID, StartTicks: 1, User: "alice", Command: "my model"},
		}},
		{Index: 10, Error: "lost"},
	}
	const lostKey = "GPU info --> 10 utilization N/A%  Free memory N/A"
	const lost = `{"index":10,"GPU utilization":"N/A%","Total memory":"N/A","Used memory":"N/A","Free memory":"N/A"}`
	w.Sees("")
	same(t, published(), map[string]string{
		"GPU info --> 1 utilization 95%  Free memory 20.59GiB": `{"index":1,"GPU utilization":"95%","Total memory":"79.65GiB","Used memory":"58.59GiB","Free memory":"20.59GiB"}`,
		"GPU 1 processes": fmt.Sprintf(`[{"pid":%d,"username":"alice","time":"N/A","gpu_memory":"WDDM:N/A","gpu_memory_percent":"N/A%%","command":"\"my model\""},`+
			`{"pid":%[1]d,"username":"bob","time":"1:02:03","gpu_memory":"58.59GiB","gpu_memory_percent":"73.6%%","command":"sleep 600"}]`, sleep.PID),
		lostKey: lost,
	})

	w.Pass(time.Second)
	w.Now.GPUs[0] = sampler.GPU{Index: 1, Util: known(0), MemoryTotal: known(16384), MemoryUsed: known(0), MemoryFree: known(16384)}
	w.Sees("")
	same(t, published(), map[string]string{
		"GPU info --> 1 utilization 0%  Free memory 16384MiB": `{"index":1,"GPU utilization":"0%","Total memory":"16384MiB","Used memory":"0B","Free memory":"16384MiB"}`,
		lostKey: lost,
	})
}

func TestWording(t *testing.T) {
	for mib, want := range map[float64]string{
		0: "0B", 0.5: "512.00KiB", 1: "1.00MiB", 100: "100.0MiB", 479: "479.0MiB", 1000: "1000MiB",
		20479: "20479MiB", 20480: "20.00GiB", 102400: "100.0GiB", 143771: "140.4GiB",
	} {
		same(t, size(sampler.Known(mib)), want)
	}
	for d, want := range map[time.Duration]string{
		-time.Second: "0:00", 2 * time.Second: "0:02", time.Hour: "1:00:00", 95 * time.Hour: "95:00:00", 110 * time.Hour: "4.6 days",
	} {
		same(t, age(d), want)
	}
	for word, want := range map[string]string{"--lr=0.1": "--lr=0.1", "": `""`, "a;b": `"a;b"`, "$it's": `'$it'\''s'`} {
		same(t, quote(word), want)
	}
}
