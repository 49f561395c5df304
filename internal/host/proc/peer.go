package proc

import (
	"errors"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Peer is the process at the other end of a Unix socket, as the kernel reports it.
type Peer struct {
	// PID is zero for a process outside this PID namespace.
	PID, UID, GID int
	Groups        []int
}

// PeerOf asks the kernel who is at the other end.
func PeerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var peer Peer
	var credErr error
	err = raw.Control(func(fd uintptr) {
		var cred *unix.Ucred
		if cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); credErr == nil {
			peer = Peer{PID: int(cred.Pid), UID: int(cred.Uid), GID: int(cred.Gid), Groups: peerGroups(fd)}
		}
	})
	return peer, errors.Join(err, credErr)
}

// peerGroups returns nothing before Linux 4.13, or for over 1,024 groups.
func peerGroups(fd uintptr) []int {
	var gids [1024]uint32
	size := uint32(unsafe.Sizeof(gids))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
		uintptr(unsafe.Pointer(&gids)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return nil
	}
	groups := make([]int, size/4)
	for i := range groups {
		groups[i] = int(gids[i])
	}
	return groups
}
