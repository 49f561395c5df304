package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A folder is what a job's folder and processes show. Only its user is sure.
type folder struct {
	runner.Trace
	user   model.User
	result *runner.Result
	// running is nil unless the job has processes.
	running *running
}

type running struct {
	runner.Survivor
	// uuids are the GPUs whose locks the kernel says that it holds.
	uuids  []string
	shared bool
	// indices are the GPUs' numbers as the job was told them.
	indices map[string]int
}

func readFolders(o Options) (map[int64]*folder, error) {
	dir, err := filepath.EvalSymlinks(paths.Jobs(o.StateDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the jobs' folders: %w", err)
	}
	path := func(id int64) runner.Folder { return runner.Folder(filepath.Join(dir, strconv.FormatInt(id, 10))) }
	folders, owners := map[int64]*folder{}, map[runner.Folder]int{}
	for _, entry := range entries {
		id, _ := strconv.ParseInt(entry.Name(), 10, 64)
		if trace, err := path(id).Trace(); err == nil && id > 0 && id <= maxJob {
			folders[id] = &folder{Trace: trace, user: model.User{Name: proc.UserName(trace.UID), UID: trace.UID}}
			owners[path(id)] = trace.UID
		}
	}
	// Results are read afterwards, so that a job that ends meanwhile shows in one of the two.
	survivors := runner.Survivors(o.Supervisor, owners)
	for id, f := range folders {
		if s, ok := survivors[path(id)]; ok {
			f.running = describe(s, o.Locks)
		}
		_, f.result = path(id).Outcome(f.Attempt)
	}
	return folders, nil
}

// A token becomes a lease's id, and so a part of file names.
const plainToken = `^[A-Za-z0-9-]{1,64}$`

func describe(s runner.Survivor, locks guard.Locks) *running {
	if !regexp.MustCompile(plainToken).MatchString(s.Token) {
		s.Token = ""
	}
	r := &running{Survivor: s, indices: map[string]int{}}
	holder := s.Supervisor.PID
	if !s.Supervisor.Alive() {
		holder = s.Main.PID
	}
	r.uuids, r.shared = heldLocks(holder, locks)
	uuids := strings.Split(proc.Getenv(s.Main.PID, "GPUWATCH_GPU_UUIDS"), ",")
	for i, word := range strings.Split(proc.Getenv(s.Main.PID, "CUDA_VISIBLE_DEVICES"), ",") {
		if index, err := strconv.ParseUint(word, 10, 8); err == nil && i < len(uuids) {
			r.indices[uuids[i]] = int(index)
		}
	}
	return r
}

// heldLocks returns the GPUs that a process has locked.
func heldLocks(pid int, locks guard.Locks) (uuids []string, shared bool) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		// Only the flock's own line counts: the range lock that names the user is always READ.
		_, rest, locked := strings.Cut(proc.Head(pid, "fdinfo/"+filepath.Base(path)), " FLOCK ")
		flock, _, _ := strings.Cut(rest, "\n")
		if !locked {
			continue
		}
		target, _ := os.Readlink(path)
		uuid, _ := url.PathUnescape(strings.TrimSuffix(filepath.Base(target), ".lock"))
		file, err := os.OpenFile(path, unix.O_PATH, 0) // which opens nothing, whatever it is
		if err != nil {
			continue
		}
		held := locks.Adopt([]string{uuid}, []*os.File{file})
		if len(held) > 0 && !slices.Contains(uuids, uuid) {
			uuids, shared = append(uuids, uuid), shared || strings.Contains(flock, " READ ")
		}
		held.Close()
	}
	return uuids, shared
}
