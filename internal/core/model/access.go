package model

// A Caller is who makes a request: on the kernel's word, or on that of another
// watcher of the fleet.
type Caller struct {
	User
	GID    int
	Groups []int
	// MaxOpenFiles is the calling process's hard limit on open files, or zero.
	MaxOpenFiles uint64
}

// The uids of those who have no account.
const (
	visitorUID = -1
	// NoAccount is that of a name for which GPUs are reserved.
	NoAccount = -2
)

// Visitor may look at what all users of the host can see, and no more.
func Visitor() Caller { return Caller{User: User{UID: visitorUID}} }

// A Privilege is what a request needs of its caller.
type Privilege struct {
	level level
	// owner is whose thing it touches, and action what it does, for a refusal.
	owner  User
	action string
}

type level int

const (
	lookLevel level = iota
	useLevel
	ownLevel
	adminLevel
)

// ToLook is the privilege of reading what all may see.
func ToLook() Privilege { return Privilege{level: lookLevel} }

// ToUse is the privilege of asking for GPUs.
func ToUse() Privilege { return Privilege{level: useLevel} }

// ToOwn is the privilege of doing something to what is owner's.
func ToOwn(owner User, action string) Privilege { return Privilege{ownLevel, owner, action} }

// ToAdminister is the privilege of doing something that concerns all users.
func ToAdminister(action string) Privilege { return Privilege{level: adminLevel, action: action} }

// A Watcher is who one is. None of it changes while it runs.
type Watcher struct {
	// ID is that of its state, and outlasts a restart.
	ID      string
	Host    string
	User    User
	Process Process
}

// System reports whether it serves all users.
func (w *Watcher) System() bool { return w.User.UID == 0 }

// Permit is the one place that decides who may do what.
func (w *Watcher) Permit(c Caller, p Privilege) error {
	switch {
	case c.UID == w.User.UID, c.UID == visitorUID && p.level == lookLevel:
		return nil
	case !w.System():
		return Refused.Errorf("this watcher serves only %s; start your own with `gpuwatch watch`", w.User.Name)
	case c.UID == visitorUID:
		return Refused.Errorf("%s has no account with your name and uid", w.Host)
	case p.level == adminLevel, p.level == ownLevel && p.owner.UID == 0:
		return Refused.Errorf("only root may %s", p.action)
	case p.level == ownLevel && c.UID != p.owner.UID:
		return Refused.Errorf("only %s or root may %s", p.owner.Name, p.action)
	}
	return nil
}
