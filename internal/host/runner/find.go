package runner

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A Trace is what a job's folder shows when nothing else is known of the job.
type Trace struct {
	// UID is the folder's owner.
	UID int
	// Attempt is the last that has a marker or a result, or 0.
	Attempt int
	Started time.Time
}

const (
	maxAttempt = 1 << 20
	// maxNames bounds the time that a user can make Trace take.
	maxNames = 1 << 16
)

// Trace reads the folder.
func (f Folder) Trace() (Trace, error) {
	dir, err := f.open()
	if err != nil {
		return Trace{}, err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return Trace{}, err
	}
	t := Trace{UID: int(info.Sys().(*syscall.Stat_t).Uid)}
	names, _ := dir.Readdirnames(maxNames) // an empty folder is an error to it
	for _, name := range names {
		t.Attempt = max(t.Attempt, parseAttempt(name))
	}
	if marker, err := os.Lstat(filepath.Join(string(f), markerName(t.Attempt))); err == nil {
		info = marker
	}
	t.Started = pastTime(info.ModTime(), time.Now())
	return t, nil
}

// parseAttempt returns the attempt whose marker or result has this name, or 0.
func parseAttempt(name string) int {
	number, _, _ := strings.Cut(name, ".")
	n, err := strconv.Atoi(number)
	if err != nil || n < 1 || n > maxAttempt || name != markerName(n) && name != resultName(n) {
		return 0
	}
	return n
}

// A Survivor is an attempt whose processes still run.
type Survivor struct {
	// Supervisor may be dead. It is then as near as Strays needs it.
	Supervisor proc.ID
	// Main is its oldest process that has a token, if there is one. Token is
	// the user's word.
	Main  proc.Stat
	Token string
}

// Survivors finds attempts by the files that their processes have open: a
// supervisor has the job's folder, and a command its log. Only processes of the
// folder's owner count. Each Folder is an absolute path without links.
func Survivors(command []string, owners map[Folder]int) map[Folder]Survivor {
	arguments := "\x00" + strings.Join(command[1:], "\x00") + "\x00"
	found, oldest := map[Folder]Survivor{}, map[int]proc.Stat{} // by session
	owns := func(pid int, f Folder) bool {
		owner, known := owners[f]
		uid, err := proc.UID(pid)
		return known && err == nil && uid == owner
	}
	for stat := range proc.All() {
		if stat.Session == stat.PID && strings.HasSuffix(proc.Head(stat.PID, "cmdline"), arguments) {
			descriptors, _ := filepath.Glob(descriptor(stat.PID, "*"))
			for _, path := range descriptors {
				if target, _ := os.Readlink(path); owns(stat.PID, Folder(target)) {
					found[Folder(target)] = Survivor{Supervisor: stat.ID}
					break
				}
			}
		} else if first, ok := oldest[stat.Session]; (!ok || stat.Start < first.Start) && proc.Getenv(stat.PID, TokenVariable) != "" {
			oldest[stat.Session] = stat
		}
	}
	for session, stat := range oldest {
		log, _ := os.Readlink(descriptor(stat.PID, "1"))
		f := Folder(strings.TrimSuffix(log, "/"+logName))
		_, supervised := found[f]
		if _, err := proc.Find(session); err != nil && session > 0 && !supervised && owns(stat.PID, f) {
			found[f] = Survivor{Supervisor: proc.Local(session, stat.Start)}
		}
	}
	for f, s := range found {
		if stat, ok := oldest[s.Supervisor.PID]; ok && owns(stat.PID, f) {
			s.Main, s.Token = stat, proc.Getenv(stat.PID, TokenVariable)
			s.Main.Name = cleanDetail(stat.Name)
			found[f] = s
		}
	}
	return found
}

func descriptor(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/fd/" + name }
