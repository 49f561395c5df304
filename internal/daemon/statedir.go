package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/store"
)

func jobsDir(stateDir string) string { return filepath.Join(stateDir, "jobs") }

// makeStateDir creates a state folder. Under root all may read its history, and each
// may enter their own jobs' folders.
func makeStateDir(dir string) error {
	stateMode, jobsMode := fs.FileMode(0o700), fs.FileMode(0o700)
	if os.Geteuid() == 0 {
		stateMode, jobsMode = 0o755, 0o711
	}
	if err := os.MkdirAll(dir, stateMode); err != nil {
		return err
	}
	return os.MkdirAll(jobsDir(dir), jobsMode)
}

func openStore(dir string, log func(string)) (db *store.DB, err error) {
	if err = makeStateDir(dir); err == nil {
		db, err = store.Open(dir)
	}
	pidFile := filepath.Join(dir, "watcher.pid")
	switch {
	case errors.Is(err, store.ErrInUse):
		pid, _ := os.ReadFile(pidFile)
		return nil, model.Refused.Errorf("another watcher (PID %s) is using the state in %s; end it with `gpuwatch stop`, or set GPUWATCH_STATE_DIR",
			strings.TrimSpace(string(pid)), dir)
	case err != nil:
		return nil, model.Unavailable.Errorf("cannot use the state folder: %v", err)
	}
	_ = os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644) // only for the message above
	var where unix.Statfs_t
	if unix.Statfs(dir, &where) == nil && where.Type == unix.NFS_SUPER_MAGIC {
		log("the state folder " + dir + " is on NFS, where saving is slow and less safe; set state_dir to a local disk")
	}
	return db, nil
}

// lastFolder returns the highest job id that has a folder, unless the store knows of jobs.
func lastFolder(stateDir string, stored effect.Stored) (last int64) {
	if jobs.AnyStored(stored) {
		return 0
	}
	folders, _ := os.ReadDir(jobsDir(stateDir))
	for _, folder := range folders {
		id, _ := strconv.ParseInt(folder.Name(), 10, 64)
		last = max(last, id)
	}
	return last
}
