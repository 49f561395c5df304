package runner

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// address is the abstract socket on which a supervisor offers a service to any watcher,
// also a restarted one. Later releases must find it there.
func address(service string, supervisor proc.ID) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@gpuwatch/%s/%s/%d/%d", service, supervisor.Namespace, supervisor.PID, supervisor.Start)}
}

// listen serves one connection after the other. A supervisor that cannot listen does its work all the same.
func listen(service string, serve func(*net.UnixConn)) {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return
	}
	listener, err := net.ListenUnix("unix", address(service, self))
	if err != nil {
		return
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			serve(conn)
			_ = conn.Close()
		}
	}()
}

// dial returns a connection that lasts for a second at most.
func dial(service string, supervisor proc.ID) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, address(service, supervisor))
	if err != nil {
		return nil, err
	}
	if peer, err := proc.PeerOf(conn); err != nil || peer.PID != supervisor.PID {
		return nil, errors.Join(errors.New("another process has its socket"), conn.Close())
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	return conn, nil
}
