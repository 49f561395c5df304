package watcher

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A Caller is who makes a request: on the kernel's word, or on that of another
// watcher of the fleet.
type Caller struct {
	model.User
	GID    int
	Groups []int
	// MaxOpenFiles is the calling process's hard limit on open files, or zero.
	MaxOpenFiles uint64
}

// Visitor may look at what all users of the host can see, and no more.
func Visitor() Caller { return Caller{User: model.User{UID: visitorUID}} }

const visitorUID = -1

// A privilege is what a request needs of its caller.
type privilege struct {
	level level
	// owner is whose thing it touches, and deed what it does, for a refusal.
	owner model.User
	deed  string
}

type level int

const (
	lookLevel level = iota
	useLevel
	ownLevel
	adminLevel
)

var (
	look = privilege{level: lookLevel}
	use  = privilege{level: useLevel}
)

func own(owner model.User, deed string) privilege { return privilege{ownLevel, owner, deed} }
func administer(deed string) privilege            { return privilege{level: adminLevel, deed: deed} }

// permit is the one place that decides who may do what. Any goroutine may call it.
func (w *Watcher) permit(c Caller, p privilege) error {
	switch {
	case c.UID == w.user.UID, c.UID == visitorUID && p.level == lookLevel:
		return nil
	case !w.system():
		return refusef("this watcher serves only %s; start your own with `gpuwatch watch`", w.user.Name)
	case c.UID == visitorUID:
		return refusef("%s has no account with your name and uid", w.host)
	case p.level == adminLevel, p.level == ownLevel && p.owner.UID == 0:
		return refusef("only root may %s", p.deed)
	case p.level == ownLevel && c.UID != p.owner.UID:
		return refusef("only %s or root may %s", p.owner.Name, p.deed)
	}
	return nil
}

// groupsOf returns the groups that the caller has now, and those that a fresh
// login would give. It may ask LDAP, so it runs off the loop.
func groupsOf(c Caller) []int {
	groups := slices.Clone(c.Groups)
	if account, err := runner.Lookup(c.Name); err == nil && account.UID == c.UID {
		groups = append(groups, account.Groups...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// account returns who a supervisor must become, or nil if it stays as it is.
func (w *Watcher) account(uid, gid int, groups []int) *runner.Account {
	if !w.system() {
		return nil
	}
	return &runner.Account{UID: uid, GID: gid, Groups: groups}
}
