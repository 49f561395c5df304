package doctor

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store"
)

func (h Host) locksRow(running *service.Running, s *sampler.Snapshot) Row {
	const name = "lock folder"
	own := h.Locks.State(s)
	used := own
	if running != nil {
		used = cmp.Or(running.Locks, own)
	}
	if problem := cmp.Or(used.Problem, own.Problem); problem != "" {
		return failure(name, "no job can start on a GPU: "+problem, "")
	}
	switch info, err := os.Stat(used.Folder); {
	case used.Folder != own.Folder:
		return Row{name, Warn, fmt.Sprintf("the watcher locks GPUs in %s, and this shell in %s, so both may take one GPU", used.Folder, own.Folder),
			"give GPUWATCH_LOCK_DIR the same value for all users, or none"}
	case used.Folder == guard.SpareFolder:
		return Row{name, Warn, used.Folder + " works, but a cleaner or the user who made it can delete its locks",
			fmt.Sprintf("echo 'd %s 1777 root root -' | sudo tee /etc/tmpfiles.d/gpuwatch.conf && sudo systemd-tmpfiles --create gpuwatch.conf", guard.UsualFolder)}
	case err != nil:
		return ok(name, "%s will be made for the first job", used.Folder)
	case info.Mode()&(fs.ModeSticky|fs.ModePerm) != fs.ModeSticky|fs.ModePerm:
		return Row{name, Warn, fmt.Sprintf("%s has mode %v, so other users may be shut out or delete locks", used.Folder, info.Mode()),
			"sudo chmod 1777 " + used.Folder}
	}
	return ok(name, "%s", used.Folder)
}

// littleRoom, in MiB, is soon filled by the logs of jobs.
const littleRoom = 100

var networkFileSystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.CIFS_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB", unix.CEPH_SUPER_MAGIC: "Ceph",
	0x0bd00bd0: "Lustre", 0x47504653: "GPFS", 0x19830326: "BeeGFS",
}

func (h Host) stateRow(running *service.Running) Row {
	const name, move = "state folder", "set GPUWATCH_STATE_DIR to a folder of yours on a local disk"
	dir := paths.State("")
	switch {
	case running != nil:
		dir = running.StateDir
	case h.Config != nil:
		dir = paths.State(h.Config.StateDir)
	}
	if running == nil || running.User == ownName() {
		if err := paths.Creatable(dir); err != nil {
			return Row{name, Fail, fmt.Sprintf("%s cannot be used: %v", dir, err), move}
		}
	}
	if running == nil { // a watcher has checked the file at its start
		if err := store.Check(dir); err != nil {
			return failure(name, err.Error(), "")
		}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(paths.Nearest(dir), &disk); err != nil {
		return Row{name, Warn, fmt.Sprintf("the disk of %s cannot be looked at: %v", dir, err), "run this as the watcher's user"}
	}
	free := float64(disk.Bavail) * float64(disk.Bsize) / (1 << 20)
	row := ok(name, "%s, with %s free", dir, units.FormatSize(free))
	switch network := networkFileSystems[uint32(disk.Type)]; {
	case disk.Blocks > 0 && free < littleRoom:
		row.Status, row.Fix = Warn, "make room on its disk: while that is full, no job is accepted or started"
		if disk.Bavail == 0 {
			row.Status = Fail
		}
	case network != "":
		row.Status, row.Detail, row.Fix = Warn, row.Detail+", is on "+network+", so the watcher is slow whenever the file server is", move
	}
	return row
}
