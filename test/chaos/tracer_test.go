package chaos

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// The product has no hooks for tests. So a copy of this program traces a watcher
// and its supervisors, and holds them still when their system calls show that a
// launch has reached a step.

// A step is reached when one process has made calls that match these patterns, in
// this order. A call reads ">name subject" as it begins, "<name subject" once it
// has succeeded.
type step struct {
	name  string
	calls []string
}

const (
	makesFolder = `>mkdirat .*/jobs/\d+$`
	synced      = `<fdatasync .*/state\.db$`
	marked      = `<openat \d+\.started$`
	closesLock  = `^watcher >close .*\.lock FLOCK$`
)

// steps are those of a launch, in order. The store syncs twice for a commit.
var steps = []step{
	{"locked", []string{`<flock .*\.lock`}},
	{"claimed in Redis", []string{makesFolder}},
	{"half committed", []string{makesFolder, synced}},
	{"committed", []string{makesFolder, synced, synced}},
	{"half ordered", []string{makesFolder, `<sendmsg`}},
	{"ordered", []string{`>openat \d+\.started$`}},
	{"start marked", []string{marked}},
	{"executed", []string{marked, `>wait4`}},
	{"exited", []string{`>openat \d+\.result\.new$`}},
	{"result written", []string{`<renameat \d+\.result\.new$`}},
	{"unlocked", []string{closesLock, `<close .*FLOCK`}},
	{"end committed", []string{closesLock, synced, synced}},
}

// tracerVariable holds the PID of a watcher and the index of a step.
const tracerVariable = "CHAOS_TRACER"

// tracerMain prints the PID of the process that has reached the step, and holds it
// there until standard input ends. After two seconds it gives up, and prints 0.
func tracerMain(target string) int {
	runtime.LockOSThread() // a tracee answers to one thread
	var index int
	t := tracer{progress: map[int]int{}, inCall: map[int]string{}, process: map[int]int{}}
	_, err := fmt.Sscan(target, &t.watcher, &index)
	// The timer is a child, so that it cannot fire between a stop and its handling.
	timer := exec.Command("sleep", "2")
	if err == nil {
		err = timer.Start()
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer func() { _ = timer.Process.Kill() }()
	for _, call := range steps[index].calls {
		t.calls = append(t.calls, regexp.MustCompile(call))
	}
	if err := seize(t.watcher); err != nil {
		fmt.Println(err)
		return 1
	}
	for _, supervisor := range children(t.watcher, supervisorRole) {
		_ = seize(supervisor.PID) // it may have just exited
	}
	fmt.Println(t.follow(timer.Process.Pid))
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0 // which lets go of every tracee
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// seize traces all threads of a process, and all that they start.
func seize(pid int) error {
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
	threads, err := os.ReadDir(procPath(pid, "task"))
	for _, thread := range threads {
		tid, _ := strconv.Atoi(thread.Name())
		if refusal := ptrace(unix.PTRACE_SEIZE, tid, 0, options); refusal == nil {
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0)
		} else if tid == pid {
			return fmt.Errorf("tracing PID %d: %w", pid, refusal)
		}
	}
	return err
}

type tracer struct {
	watcher int
	calls   []*regexp.Regexp
	// progress counts, by process, the calls that have matched.
	progress map[int]int
	// By thread: the call that it is in, and its process.
	inCall  map[int]string
	process map[int]int
}

// follow returns the process that has reached the step, or 0 once timer has exited.
func (t *tracer) follow(timer int) int {
	for {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if tid == timer {
			return 0
		}
		if err != nil || !status.Stopped() {
			continue
		}
		request, deliver := unix.PTRACE_SYSCALL, unix.Signal(0)
		switch signal, event := status.StopSignal(), status>>16; {
		case signal == unix.SIGTRAP|0x80:
			if pid := t.processOf(tid); t.reaches(pid, t.describe(tid)) {
				return pid
			}
		case event == unix.PTRACE_EVENT_STOP && signal == unix.SIGSTOP:
			request = unix.PTRACE_LISTEN // it has been frozen, and stays so
		case event == 0:
			deliver = signal
		}
		_ = ptrace(request, tid, 0, uintptr(deliver)) // it may have been killed
	}
}

func (t *tracer) reaches(pid int, call string) bool {
	if pid == t.watcher {
		call = "watcher " + call
	}
	if t.calls[t.progress[pid]].MatchString(call) {
		t.progress[pid]++
	}
	return t.progress[pid] == len(t.calls)
}

func (t *tracer) processOf(tid int) int {
	if t.process[tid] == 0 {
		status, _ := os.ReadFile(procPath(tid, "status"))
		_, rest, _ := strings.Cut(string(status), "Tgid:")
		var pid int
		_, _ = fmt.Sscan(rest, &pid)
		t.process[tid] = pid
	}
	return t.process[tid]
}

// syscallInfo is the kernel's struct ptrace_syscall_info.
type syscallInfo struct {
	op uint8
	_  [23]byte
	// value is the call's number as it begins, and its result as it ends.
	value int64
	args  [6]uint64
}

// describe words the call at whose beginning or end a thread has stopped.
func (t *tracer) describe(tid int) string {
	var info syscallInfo
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	switch {
	case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY:
		t.inCall[tid] = nameCall(tid, info)
		return ">" + t.inCall[tid]
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT && info.value >= 0:
		return "<" + t.inCall[tid]
	}
	return ""
}

func nameCall(tid int, call syscallInfo) string {
	switch call.value {
	case unix.SYS_FLOCK:
		return "flock " + fileOf(tid, call.args[0])
	case unix.SYS_CLOSE:
		return "close " + fileOf(tid, call.args[0])
	case unix.SYS_FDATASYNC:
		return "fdatasync " + fileOf(tid, call.args[0])
	case unix.SYS_MKDIRAT:
		return "mkdirat " + stringAt(tid, call.args[1])
	case unix.SYS_OPENAT:
		return "openat " + stringAt(tid, call.args[1])
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return "renameat " + stringAt(tid, call.args[1])
	case unix.SYS_SENDMSG:
		return "sendmsg"
	case unix.SYS_WAIT4:
		return "wait4"
	}
	return ""
}

// fileOf returns a descriptor's path, and for a GPU's lock file whether it is held.
func fileOf(tid int, fd uint64) string {
	path, _ := os.Readlink(procPath(tid, fmt.Sprint("fd/", fd)))
	if strings.HasSuffix(path, ".lock") {
		if info, _ := os.ReadFile(procPath(tid, fmt.Sprint("fdinfo/", fd))); strings.Contains(string(info), "FLOCK") {
			path += " FLOCK"
		}
	}
	return path
}

func stringAt(tid int, address uint64) string {
	memory, err := os.Open(procPath(tid, "mem"))
	if err != nil {
		return ""
	}
	defer memory.Close()
	data := make([]byte, 256)
	_, _ = memory.ReadAt(data, int64(address)) // it may end with its mapping
	return unix.ByteSliceToString(data)
}

const (
	supervisorRole = "__supervisor"
	readerRole     = "__reader"
)

func hasRole(pid int, role string) bool {
	line, _ := os.ReadFile(procPath(pid, "cmdline"))
	return slices.Contains(strings.Split(string(line), "\x00"), role)
}

func children(parent int, role string) (found []proc.ID) {
	for stat := range proc.All() {
		if stat.Parent == parent && hasRole(stat.PID, role) {
			found = append(found, stat.ID)
		}
	}
	return found
}
