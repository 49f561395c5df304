package e2e

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// callEveryoneRoot makes SO_PEERCRED succeed with an answer of zeros, for the
// test's goroutine and all that it starts. To root, old gVisor gives the same user.
func callEveryoneRoot(t *testing.T) {
	const (
		load, equals, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		call, thirdArgument  = 0, 32 // offsets in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equals, K: unix.SYS_GETSOCKOPT, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: equals, K: unix.SO_PEERCRED, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Skipf("it needs seccomp: %v", errno)
	}
}

func TestASystemWatcherRefusesAKernelThatCallsEveryoneRoot(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	h := lab.New(t, 1)
	callEveryoneRoot(t)
	h.Refused(3, "every user could act as root; upgrade gVisor", "watch")
	if _, err := os.Stat(h.Path("socket")); err == nil {
		t.Error("it has made its socket")
	}
}
