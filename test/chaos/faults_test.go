package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
)

// A fault affects a site, a GPU or both. begin returns what undoes it, or nil if
// it found nothing to affect.
type fault struct {
	name  string
	begin func(s *site, gpu int) (undo func())
}

// faults returns them in groups. Those of a group take turns; the groups overlap.
func (w *world) faults() [][]fault {
	lasting := func(begin, undo func()) func(*site, int) func() {
		return func(*site, int) func() { begin(); return undo }
	}
	unreadable := func(field driver.Field, code driver.Code) func(*site, int) func() {
		return func(_ *site, gpu int) func() {
			w.driver.Fail(gpu, field, code)
			return w.closeGPU(gpu, func() { w.driver.Fail(gpu, field, driver.OK) })
		}
	}
	return [][]fault{{
		{"Redis killed", lasting(func() { w.searchRedis(); w.redis.Kill() }, w.redis.Restart)},
		{"Redis frozen", lasting(w.redis.Freeze, w.redis.Thaw)},
		{"Redis emptied", lasting(func() { w.searchRedis(); w.redis.Do("FLUSHALL") }, func() {})},
	}, {
		{"mail server stopped", lasting(w.mail.Stop, w.mail.Restart)},
		{"mail server frozen", lasting(w.mail.Hang, w.mail.Restart)},
		{"webhook down", lasting(func() { w.hookDown.Store(true) }, func() { w.hookDown.Store(false) })},
		{"disk full", (*site).fillDisk},
		{"store unwritable", (*site).limitFiles},
		{"state file deleted", (*site).deleteState},
	}, {
		{"GPU lost", unreadable(driver.Everything, driver.Lost)},
		{"GPU's process list unreadable", unreadable(driver.ComputeList, driver.Unknown)},
		{"GPU's memory unreadable", unreadable(driver.Memory, driver.Unknown)},
		{"outsider", (*site).addOutsiders},
	}, {
		{"supervisor killed", onOne((*site).supervisors, func(id proc.ID) { freeze(id); w.killSupervisor(id) })},
		{"supervisor frozen", onOne((*site).supervisors, freeze)},
		{"job's markers deleted", onOne((*site).supervisors, w.deleteMarkers)},
		{"reader killed", onOne((*site).readers, func(id proc.ID) { _ = id.Signal(syscall.SIGKILL) })},
		{"reader frozen", onOne((*site).readers, freeze)},
		{"watcher frozen", onOne((*site).watchers, freeze)},
	}}
}

// injectFaults lets most faults last a moment, and a few outlast the product's deadlines.
func (w *world) injectFaults(ctx context.Context, rng *rand.Rand, faults []fault) {
	next := shuffled(rng, faults)
	for ctx.Err() == nil {
		f, s, gpu := next(), pick(rng, w.sites...), rng.IntN(gpus)
		lasts, rest := upTo(rng, 800*time.Millisecond), upTo(rng, 1500*time.Millisecond)
		if rng.IntN(40) == 0 {
			lasts = 6 * time.Second
		}
		if undo := f.begin(s, gpu); undo != nil {
			w.count("fault: " + f.name)
			w.record.add(entry{What: comment, Site: s.index, Note: f.name})
			pause(ctx, lasts)
			undo()
			w.record.add(entry{What: comment, Site: s.index, Note: "over: " + f.name})
		}
		pause(ctx, rest)
	}
}

func onOne(find func(*site) []proc.ID, do func(proc.ID)) func(*site, int) func() {
	return func(s *site, n int) func() {
		found := find(s)
		if len(found) == 0 {
			return nil
		}
		chosen := found[n%len(found)]
		do(chosen)
		return func() { _ = chosen.Signal(syscall.SIGCONT) }
	}
}

func (s *site) readers() []proc.ID { return children(s.watcher.Load().PID, readerRole) }

func (s *site) watchers() []proc.ID {
	p := s.watcher.Load()
	if id, err := proc.Find(p.PID); err == nil && !p.Exited() {
		return []proc.ID{id}
	}
	return nil
}

// supervisors returns the watcher's own, and those that hold one of the world's locks.
func (s *site) supervisors() (found []proc.ID) {
	ours := func(path string) bool { return strings.HasPrefix(path, s.world.sites[0].Path("locks")+"/") }
	for stat := range proc.All() {
		if hasRole(stat.PID, supervisorRole) && (stat.Parent == s.watcher.Load().PID || slices.ContainsFunc(openFiles(stat.PID), ours)) {
			found = append(found, stat.ID)
		}
	}
	return found
}

// closeGPU follows a fault that keeps a GPU from being free. Once a watcher has had
// a sample of it, no later order may get that GPU; and one asks for it by name.
func (w *world) closeGPU(gpu int, undo func()) func() {
	index := strconv.Itoa(gpu)
	for _, s := range w.sites {
		// Without a watcher, status reads the driver itself. Then the next watcher has no older sample.
		if s.client.Try("status", "--json").Code == 0 {
			w.record.add(entry{What: closed, Site: s.index, GPUs: index})
			s.submit(&order{uid: os.Geteuid(), seconds: "0"}, "--gpu-ids", index)
		}
	}
	return func() {
		w.record.add(entry{What: opened, GPUs: index})
		undo()
	}
}

// addOutsiders puts two outsiders on a GPU: one that a rule may kill, and a bystander.
func (s *site) addOutsiders(gpu int) func() {
	bystander, target := s.Outsider(gpu), s.Start(s.Program("tail", "-f", "/dev/null"))
	s.Driver.AddProcess(gpu, driver.Process{PID: target.PID, Memory: 1000})
	return s.world.closeGPU(gpu, func() {
		if target.Kill(); target.Wait().Code == terminated {
			s.world.count("load: outsider reaped")
		}
		if bystander.Exited() {
			s.world.record.add(entry{What: signalled, PID: bystander.PID, Code: bystander.Wait().Code})
		}
		bystander.Kill()
	})
}

// fillDisk shrinks the state's disk to what is on it.
func (s *site) fillDisk(int) func() {
	resize := func(size string) error { return unix.Mount("", s.Path("state"), "", unix.MS_REMOUNT, size) }
	var disk unix.Statfs_t
	if os.Getenv(privateMounts) == "" || unix.Statfs(s.Path("state"), &disk) != nil ||
		resize(fmt.Sprint("nr_blocks=", disk.Blocks-disk.Bfree)) != nil {
		return nil
	}
	return func() {
		if err := resize(diskSize); err != nil {
			s.T.Error(err)
		}
	}
}

// limitFiles fails every commit, where on a full disk most still fit in old pages.
func (s *site) limitFiles(int) func() {
	watchers := s.watchers()
	limit := func(bytes uint64) {
		for _, id := range watchers {
			if id.Alive() {
				_ = unix.Prlimit(id.PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil)
			}
		}
	}
	if watchers == nil {
		return nil
	}
	limit(8 << 10)
	return func() { limit(unix.RLIM_INFINITY) }
}

// searchRedis looks for any job's environment.
func (w *world) searchRedis() {
	ctx, client := context.Background(), w.redis.Client()
	defer client.Close()
	for _, key := range client.Keys(ctx, "*").Val() {
		if strings.Contains(key+client.Dump(ctx, key).Val(), secretPrefix) {
			w.record.add(entry{What: leaked, Note: key})
		}
	}
}
