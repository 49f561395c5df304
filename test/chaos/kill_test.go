package chaos

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// atRandom is the moment that is no step of a launch.
const atRandom = -1

// killWatchers kills watchers: at each step of a launch in turn, and at random times.
// One time in three their supervisors die with them.
func (w *world) killWatchers(rng *rand.Rand, kills int) {
	moments := []int{atRandom, atRandom, atRandom, atRandom}
	for i := range steps {
		moments = append(moments, i)
	}
	next := shuffled(rng, moments)
	for range kills {
		pick(rng, w.sites...).restart(rng, next())
	}
}

// restart kills the watcher at a moment, and starts another. One time in four
// the state is damaged in between.
func (s *site) restart(rng *rand.Rand, moment int) {
	s.alive.Lock()
	defer s.alive.Unlock()
	all := rng.IntN(3) == 0
	delay, downtime := upTo(rng, 200*time.Millisecond), pick(rng, 0, 0, 0, upTo(rng, 400*time.Millisecond))
	s.mustRun()
	if moment == atRandom {
		time.Sleep(delay)
		s.kill("at random", all, freeze)
	} else {
		s.killAtStep(moment, all)
	}
	s.watcher.Load().Wait()
	if rng.IntN(4) == 0 {
		s.damageState(rng)
	}
	time.Sleep(downtime)
	s.start()
}

// killAtStep kills the watcher at a step, or failing that wherever it is.
func (s *site) killAtStep(step int, all bool) {
	tracer := exec.Command("/proc/self/exe")
	tracer.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d", tracerVariable, s.watcher.Load().PID, step), "GORACE=atexit_sleep_ms=0")
	input, _ := tracer.StdinPipe() // these fail only for want of descriptors, as Start then does
	output, _ := tracer.StdoutPipe()
	if err := tracer.Start(); err != nil {
		s.T.Fatal(err)
	}
	defer func() { _, _ = input.Close(), tracer.Wait() }()
	line, _ := bufio.NewReader(output).ReadString('\n')
	switch pid, err := strconv.Atoi(strings.TrimSpace(line)); {
	case err != nil:
		s.T.Logf("cannot trace the watcher: %s", line)
		s.kill("at random", all, freeze)
	case pid == 0:
		s.kill("when no launch came", all, func(proc.ID) {})
	default:
		s.kill(fmt.Sprintf("at step %2d, %s", step+1, steps[step].name), all, func(proc.ID) {})
	}
}

// kill kills the watcher, and with all the supervisors that it has started.
// stop must keep one of those from taking up a job.
func (s *site) kill(when string, all bool, stop func(proc.ID)) {
	watcher := s.watcher.Load()
	var supervisors []proc.ID
	if all {
		supervisors = children(watcher.PID, supervisorRole)
		s.world.count("watcher killed with its supervisors")
	}
	s.world.count("watcher killed " + when)
	s.world.record.add(entry{What: comment, Site: s.index, Note: fmt.Sprintf("killed %s, with %d supervisors", when, len(supervisors))})
	watcher.Signal(syscall.SIGKILL)
	for _, supervisor := range supervisors {
		stop(supervisor)
		s.world.killSupervisor(supervisor)
	}
}

// killSupervisor kills one that stands still, and records whose job it had.
func (w *world) killSupervisor(supervisor proc.ID) {
	for _, path := range openFiles(supervisor.PID) {
		for _, s := range w.sites {
			if job, err := strconv.Atoi(strings.TrimPrefix(path, s.Path("state/jobs")+"/")); err == nil {
				w.record.add(entry{What: orphaned, Site: s.index, Job: job})
			}
		}
	}
	_ = supervisor.Signal(syscall.SIGKILL)
}

func openFiles(pid int) (paths []string) {
	fds, _ := filepath.Glob(procPath(pid, "fd/*"))
	for _, fd := range fds {
		if path, err := os.Readlink(fd); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// freeze returns once no thread of a process runs.
func freeze(id proc.ID) {
	for id.Signal(syscall.SIGSTOP) == nil && running(id.PID) {
		time.Sleep(time.Millisecond)
	}
}

func running(pid int) bool {
	threads, _ := filepath.Glob(procPath(pid, "task/*/stat"))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		if strings.Contains(string(stat), ") R ") || strings.Contains(string(stat), ") S ") {
			return true
		}
	}
	return false
}
