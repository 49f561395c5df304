package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var fleetJobsPerHost = flag.Int("fleet.jobs", 100, "the jobs for each host in BenchmarkFleet")

const (
	fleetGPUs = 8
	// fleetJobInterval is the time between two jobs' ends. It leaves the CPUs idle in
	// between, so that a start does not wait for one.
	fleetJobInterval = 25 * time.Millisecond
	// fleetIdleTime is how long the commands of a fleet at rest are counted.
	fleetIdleTime = 10 * time.Second
)

// BenchmarkFleet runs watchers in this process, with a real Redis, supervisors
// and jobs. One in ten hosts submits, and all GPUs fill up. Then one job after
// another is told to exit, and the time is taken until the next one runs.
//
// Commands are all that Redis counts, those inside scripts too. A job's are those
// beyond what the full fleet sends at rest. It runs once, whatever b.N is.
func BenchmarkFleet(b *testing.B) {
	for _, hosts := range []int{10, 100} {
		b.Run(fmt.Sprintf("hosts=%d", hosts), func(b *testing.B) { measureFleet(b, hosts, hosts**fleetJobsPerHost) })
	}
	b.Run("idle", func(b *testing.B) { measureIdleFleet(b, "") })
	b.Run("idle-with-quota", func(b *testing.B) { measureIdleFleet(b, "queue: {max_gpus_per_user: 100}") })
}

// measureIdleFleet has 100 hosts, of which one is drained and submits one job at a time.
func measureIdleFleet(b *testing.B, settings string) {
	const hosts, jobs, interval = 100, 100, 100 * time.Millisecond
	f := startFleet(b, hosts, settings)
	owner := f.watchers[0]
	_, err := api.Drain.Call(b.Context(), owner.ClientFor(benchCaller()), model.DrainRequest{})
	f.must(err)
	rest := f.commandRate()

	waits := make([]time.Duration, jobs)
	pace := time.NewTicker(interval)
	defer pace.Stop()
	before, began := f.commands(), time.Now()
	for i := range waits {
		<-pace.C
		submitted := time.Now()
		f.submit(owner, 1)
		f.awaitStarts(1)
		waits[i] = time.Since(submitted)
		f.end(1)
	}
	testkit.Eventually(b, "every job has succeeded", func() bool { return f.succeeded(f.watchers[:1]) == jobs })
	commands := f.commands() - before - rest*time.Since(began).Seconds()

	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits[jobs/2].Seconds()*1000, "median-ms")
	b.ReportMetric(commands/jobs, "commands/job")
	b.ReportMetric(rest/hosts, "commands/idle-host/s")
}

func measureFleet(b *testing.B, hosts, jobs int) {
	f := startFleet(b, hosts, "")
	idle := f.commandRate()

	owners := f.watchers[:hosts/10]
	for _, w := range owners {
		f.submit(w, jobs/len(owners))
	}
	f.awaitStarts(hosts * fleetGPUs)
	busy := f.commandRate()

	waits := make([]time.Duration, jobs-hosts*fleetGPUs)
	pace := time.NewTicker(fleetJobInterval)
	defer pace.Stop()
	before, began := f.commands(), time.Now()
	for i := range waits {
		<-pace.C
		freed := time.Now()
		f.end(1)
		f.awaitStarts(1)
		waits[i] = time.Since(freed)
	}
	commands := f.commands() - before - busy*time.Since(began).Seconds()

	f.end(hosts * fleetGPUs)
	testkit.Eventually(b, "every job has succeeded", func() bool { return f.succeeded(owners) == jobs })
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(jobs), "jobs")
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(commands/float64(len(waits)), "commands/job")
	b.ReportMetric(idle/float64(hosts), "commands/idle-host/s")
	b.ReportMetric(busy/float64(hosts), "commands/busy-host/s")
}

// A benchFleet is watchers whose jobs each write a byte to one pipe, and exit on
// reading one from another.
type benchFleet struct {
	b             *testing.B
	dir           string
	redis         redis.UniversalClient
	watchers      []*daemon.Watcher
	started, ends *os.File
}

func startFleet(b *testing.B, hosts int, settings string) *benchFleet {
	server := redisserver.Start(b)
	f := &benchFleet{b: b, dir: b.TempDir(), redis: server.Client()}
	f.started, f.ends = f.pipe("started"), f.pipe("ends")
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	for i := range hosts {
		name := fmt.Sprintf("gpu%03d", i)
		cfg, err := config.Parse(name, fmt.Appendf(nil, "host: %s\nstore: {redis: %q, key_file: %q}\n%s", name, server.URL(), filepath.Join(f.dir, "key"), settings))
		f.must(err)
		w, err := daemon.Open(daemon.Options{
			Config: cfg, Source: idleGPUs(name), StateDir: filepath.Join(f.dir, name), Locks: guard.Locks(filepath.Join(f.dir, name+"-locks")),
			Supervisor: []string{lab.Binary(), "__supervisor"}, Show: func(event.Event) {}, Log: func(string) {},
		})
		f.must(err)
		f.watchers = append(f.watchers, w)
		wait := w.Start(b.Context())
		running.Go(func() {
			if err := wait(); err != nil {
				b.Error(err)
			}
		})
		time.Sleep(2 * time.Second / time.Duration(hosts)) // real hosts do not beat in step
	}
	return f
}

func (f *benchFleet) must(err error) {
	f.b.Helper()
	if err != nil {
		f.b.Fatal(err)
	}
}

func (f *benchFleet) pipe(name string) *os.File {
	path := filepath.Join(f.dir, name)
	f.must(syscall.Mkfifo(path, 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	f.must(err)
	f.b.Cleanup(func() { _ = file.Close() })
	return file
}

func benchCaller() model.Caller {
	return model.Caller{User: model.User{Name: proc.UserName(os.Geteuid()), UID: os.Geteuid()}, GID: os.Getegid()}
}

func (f *benchFleet) submit(w *daemon.Watcher, jobs int) {
	command := model.Command{Name: "hold", Args: []model.Raw{"/bin/sh", "-c", "exec <ends; echo >started; read _"}}
	_, err := api.Submit.Call(f.b.Context(), w.ClientFor(benchCaller()), model.SubmitRequest{
		Terms: model.Terms{Need: model.Need{GPUs: 1}}, Host: model.AnyHost, Dir: model.Raw(f.dir), Commands: slices.Repeat([]model.Command{command}, jobs),
	})
	f.must(err)
}

func (f *benchFleet) awaitStarts(jobs int) {
	f.must(f.started.SetReadDeadline(time.Now().Add(testkit.Timeout + time.Duration(jobs)*time.Second/10)))
	_, err := io.ReadFull(f.started, make([]byte, jobs))
	f.must(err)
}

func (f *benchFleet) end(jobs int) {
	_, err := f.ends.Write(slices.Repeat([]byte{'\n'}, jobs))
	f.must(err)
}

func (f *benchFleet) succeeded(owners []*daemon.Watcher) (jobs int) {
	for _, w := range owners {
		all, err := api.Queue.Call(f.b.Context(), w.ClientFor(model.Visitor()), model.QueueRequest{All: true})
		f.must(err)
		jobs += len(slices.DeleteFunc(all, func(j model.JobView) bool { return j.State != model.Succeeded || j.GuestOf != "" }))
	}
	return jobs
}

func (f *benchFleet) commands() float64 {
	count, err := strconv.ParseFloat(f.redis.(*redis.Client).InfoMap(f.b.Context(), "stats").Item("Stats", "total_commands_processed"), 64)
	f.must(err)
	return count
}

// commandRate returns those of a second, once the fleet has come to rest.
func (f *benchFleet) commandRate() float64 {
	time.Sleep(fleetIdleTime * 3 / 2) // ten seconds after it joins, a watcher checks on all the others
	before, began := f.commands(), time.Now()
	time.Sleep(fleetIdleTime)
	return (f.commands() - before) / time.Since(began).Seconds()
}

// idleGPUs is a host's driver that costs nothing to read.
type idleGPUs string

func (host idleGPUs) Sample(context.Context) (*sampler.Snapshot, error) {
	s := &sampler.Snapshot{Time: time.Now(), Simulated: true, GPUs: make([]sampler.GPU, fleetGPUs)}
	for i := range s.GPUs {
		s.GPUs[i] = sampler.GPU{
			Index: i, UUID: fmt.Sprintf("GPU-%s-%d", host, i), Name: "Simulated", Processes: []sampler.Process{},
			Util: sampler.Known(0), MemoryUsed: sampler.Known(0), MemoryFree: sampler.Known(81920), MemoryTotal: sampler.Known(81920),
		}
	}
	return s, nil
}

func (idleGPUs) Close() error { return nil }
