package runner

import (
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A lender holds a supervisor's locks, and gives copies to a restarted watcher,
// which could otherwise get them only by letting them lapse for a moment.
type lender struct {
	mu    sync.Mutex
	files []*os.File
}

// lendingAddress is an abstract socket. Later releases must find it there.
func lendingAddress(supervisor proc.ID) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@gpuwatch/locks/%s/%d/%d", supervisor.Namespace, supervisor.PID, supervisor.Start)}
}

// lendLocks starts to listen. If it cannot, the locks are held all the same.
func lendLocks() *lender {
	l := &lender{}
	if self, err := proc.Find(os.Getpid()); err == nil {
		if listener, err := net.ListenUnix("unix", lendingAddress(self)); err == nil {
			go l.serve(listener)
		}
	}
	return l
}

func (l *lender) serve(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		if peer, err := proc.PeerOf(conn); err == nil && (peer.UID == 0 || peer.UID == os.Geteuid()) {
			l.mu.Lock()
			_ = sendFiles(conn, l.files)
			l.mu.Unlock()
		}
		_ = conn.Close()
	}
}

func (l *lender) keep(files []*os.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files = files
}

func (l *lender) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, file := range l.files {
		_ = file.Close()
	}
	l.files = nil
}

// BorrowLocks returns copies of a supervisor's locks, or none if it does not answer.
func BorrowLocks(supervisor proc.ID) []*os.File {
	conn, err := net.DialUnix("unix", nil, lendingAddress(supervisor))
	if err != nil {
		return nil
	}
	defer conn.Close()
	if peer, err := proc.PeerOf(conn); err != nil || peer.PID != supervisor.PID {
		return nil
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	files, _ := receiveFiles(conn)
	return files
}
