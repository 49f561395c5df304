package proc

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Stat is what /proc/PID/stat says of a living process.
type Stat struct {
	ID
	// Name is the kernel's name for it, of at most 15 bytes.
	Name    string
	Parent  int
	Session int
	// Forked marks a copy of its parent that has not run a program of its own.
	Forked bool
	// Stopped is set from a signal such as SIGSTOP until SIGCONT.
	Stopped bool
}

// Positions in /proc/PID/stat, counted from the field after the name.
const (
	statState   = 0
	statParent  = 1
	statSession = 3
	statFlags   = 6
	statThreads = 17
	statStart   = 19

	flagForkNoExec = 0x40
)

// ReadStat describes a living process. Otherwise it returns ErrGone or ErrHidden.
func ReadStat(pid int) (Stat, error) {
	if pid <= 0 || pid > math.MaxInt32 { // the kernel would cut a larger number to another PID
		return Stat{}, ErrGone
	}
	var buf [1024]byte
	data, err := readSmall(path(pid, "stat"), buf[:])
	if err != nil {
		// Under hidepid a missing entry proves nothing, so ask the kernel.
		if errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			return Stat{}, ErrGone
		}
		return Stat{}, ErrHidden
	}
	// The name may itself hold spaces and brackets.
	first, last := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	fields := strings.Fields(string(data[last+1:]))
	if first < 0 || last < first || len(fields) <= statStart {
		return Stat{}, ErrHidden
	}
	number := func(i int) uint64 {
		n, _ := strconv.ParseUint(fields[i], 10, 64)
		return n
	}
	// A leader that exits before its other threads shows as a zombie, and yet the process runs.
	if state := fields[statState]; state == "X" || state == "Z" && number(statThreads) <= 1 {
		return Stat{}, ErrGone
	}
	return Stat{
		ID:      Local(pid, number(statStart)),
		Name:    string(data[first+1 : last]),
		Parent:  int(number(statParent)),
		Session: int(number(statSession)),
		Forked:  number(statFlags)&flagForkNoExec != 0,
		Stopped: fields[statState] == "T",
	}, nil
}

// readSmall reads a /proc file in three system calls, where os.ReadFile takes ten.
func readSmall(name string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(n, 0)], err
}

// Head returns the start of one of a process's files in /proc, or nothing.
func Head(pid int, file string) string {
	var buf [4096]byte
	data, _ := readSmall(path(pid, file), buf[:])
	return string(data)
}

func path(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

// UID returns the real user id of the process with this PID.
func UID(pid int) (int, error) {
	var buf [1024]byte
	data, err := readSmall(path(pid, "status"), buf[:])
	if err != nil {
		return 0, fmt.Errorf("reading the owner of PID %d: %w", pid, err)
	}
	_, after, _ := bytes.Cut(data, []byte("\nUid:\t"))
	uid, _, _ := bytes.Cut(after, []byte("\t"))
	return strconv.Atoi(string(uid))
}

// Getenv returns a variable as the process had it at its start, if that can be read.
func Getenv(pid int, name string) string {
	data, _ := os.ReadFile(path(pid, "environ"))
	for entry := range bytes.SplitSeq(data, []byte{0}) {
		if value, ok := bytes.CutPrefix(entry, []byte(name+"=")); ok {
			return string(value)
		}
	}
	return ""
}

// All yields every living process that can be seen.
func All() iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, _ := strconv.Atoi(entry.Name())
			if stat, err := ReadStat(pid); err == nil && !yield(stat) {
				return
			}
		}
	}
}

// Lineage yields a process and then its ancestors, as far as they can be seen.
func Lineage(pid int) iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		const deepest = 256 // reused PIDs could close a loop
		next := pid
		for range deepest {
			stat, err := ReadStat(next)
			if err != nil || !yield(stat) {
				return
			}
			next = stat.Parent
		}
	}
}

// Caller returns the script or shell that ran this program: the nearest
// ancestor that is not a forked subshell or a wrapper such as timeout, for those die at once.
func Caller() (ID, error) {
	for stat := range Lineage(os.Getppid()) {
		wrapper := slices.Contains([]string{"timeout", "time", "sudo"}, stat.Name)
		if !wrapper && (!stat.Forked || stat.Session == stat.PID || !subshell(stat)) {
			return stat.ID, nil
		}
	}
	return ID{}, errors.New("cannot see the process that ran this command")
}

// subshell tells a shell's copy of itself from a forked worker or daemon,
// which counts as a caller.
func subshell(stat Stat) bool {
	exe, err := os.Readlink(path(stat.PID, "exe"))
	exe = strings.TrimRight(strings.TrimSuffix(exe, " (deleted)"), "0123456789.-")
	return stat.Parent > 1 && (err != nil || strings.HasSuffix(exe, "sh") || strings.HasSuffix(exe, "busybox"))
}
