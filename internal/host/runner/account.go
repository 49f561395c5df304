package runner

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Lookup returns a user's account as the system has it, also from LDAP.
func Lookup(name string) (*Account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return nil, err
	}
	a := &Account{}
	a.UID, _ = strconv.Atoi(found.Uid) // always numbers on Linux
	a.GID, _ = strconv.Atoi(found.Gid)
	for _, group := range groups {
		gid, _ := strconv.Atoi(group)
		a.Groups = append(a.Groups, gid)
	}
	slices.Sort(a.Groups)
	return a, nil
}

// Do runs f with the account's access to files, and no more. f must do its
// work on the goroutine that calls it.
func (a *Account) Do(f func() error) error {
	if a == nil || a.UID == 0 {
		return f()
	}
	done := make(chan error)
	go func() {
		// Never unlocked, so the thread ends here, and its credentials with it.
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// Only the main thread cannot end. While it is taken, another is chosen.
			defer runtime.UnlockOSThread()
			done <- a.Do(f)
			return
		}
		// Unlike those of package syscall, these calls change one thread alone.
		err := errors.Join(unix.Setgroups(a.Groups), unix.Setfsgid(a.GID), unix.Setfsuid(a.UID))
		if now, _ := unix.SetfsuidRetUid(-1); err != nil || now != a.UID {
			done <- errors.Join(fmt.Errorf("cannot act as user %d", a.UID), err)
			return
		}
		done <- f()
	}()
	return <-done
}
