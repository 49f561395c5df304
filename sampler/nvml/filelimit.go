package nvml

// #include <sys/resource.h>
import "C"

// maxFiles is the limit on open files that the driver gets to see. It allocates
// about 50 bytes for each file that may be open, and containerd allows a billion.
const maxFiles = 1 << 14

// lowerFileLimit lowers the soft limit until restore is called. It goes through
// C, because after syscall.Setrlimit Go no longer gives child processes the
// limit that this process started with.
func lowerFileLimit() (restore func()) {
	var usual C.struct_rlimit
	if C.getrlimit(C.RLIMIT_NOFILE, &usual) != 0 || usual.rlim_cur <= maxFiles {
		return func() {}
	}
	C.setrlimit(C.RLIMIT_NOFILE, &C.struct_rlimit{rlim_cur: maxFiles, rlim_max: usual.rlim_max})
	return func() { C.setrlimit(C.RLIMIT_NOFILE, &usual) }
}
