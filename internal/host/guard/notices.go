package guard

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A Notice is a file in the lock folder that keeps GPUs for a holder who has no
// copy of their locks: a process that gpuwatch did not start, or the clock. It
// stands in for the locks if the watcher and the supervisor are both killed.
type Notice struct {
	UID    int      `json:"uid"`
	UUIDs  []string `json:"uuids"`
	Shared bool     `json:"shared,omitempty"`
	// It counts until Holder exits, or with no Holder until Until or a reboot.
	Holder proc.ID   `json:"holder,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Boot   string    `json:"boot"`
}

const noticeSuffix = ".notice"

// standing is false for a holder that cannot be judged from here, whose notice
// would otherwise outlast it for good.
func (n *Notice) standing() bool {
	if n.Holder.PID != 0 {
		return n.Holder.Visible() && n.Holder.Alive()
	}
	return n.Boot == proc.Boot() && time.Now().Before(n.Until)
}

// Post puts up a lease's notice, or replaces it. Call it while the locks are held.
func (l Locks) Post(lease string, n Notice) error {
	n.Boot = proc.Boot()
	folders := l.folders()
	draft, err := folders[0].draft()
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(n), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), folders[0].notice(lease)); err != nil {
		return err
	}
	for _, other := range folders[1:] {
		_ = os.Remove(other.notice(lease))
	}
	return nil
}

// Withdraw takes down a lease's notice, if it has one.
func (l Locks) Withdraw(lease string) {
	for _, f := range l.folders() {
		_ = os.Remove(f.notice(lease))
	}
}

func (f folder) notice(lease string) string { return filepath.Join(string(f), lease+noticeSuffix) }

// notices returns those that stand, but for that of one lease.
func (l Locks) notices(except string) (standing []Notice) {
	for _, f := range l.folders() {
		standing = append(standing, f.notices(except)...)
	}
	return standing
}

func (f folder) notices(except string) (standing []Notice) {
	entries, _ := os.ReadDir(string(f)) // a folder that cannot be used shows in the locking
	for _, entry := range entries {
		lease, isNotice := strings.CutSuffix(entry.Name(), noticeSuffix)
		if !isNotice || lease == except || !entry.Type().IsRegular() {
			continue
		}
		file, err := os.OpenFile(f.notice(lease), openFlags, 0)
		if err != nil {
			continue
		}
		var n Notice
		if json.NewDecoder(io.LimitReader(file, 64<<10)).Decode(&n) == nil && n.standing() {
			standing = append(standing, n)
		} else if n.Holder.Visible() || n.Boot != "" && n.Boot != proc.Boot() {
			_ = os.Remove(file.Name()) // its holder is gone for good; this works for its own user and root
		}
		_ = file.Close()
	}
	return standing
}

func (n *Notice) excludes(uuids []string, shared bool) bool {
	return (!shared || !n.Shared) && slices.ContainsFunc(uuids, func(uuid string) bool { return slices.Contains(n.UUIDs, uuid) })
}
