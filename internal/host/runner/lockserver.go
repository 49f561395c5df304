package runner

import (
	"net"
	"os"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A lockServer holds a supervisor's locks, and gives copies to a restarted watcher,
// which could otherwise get them only by letting them lapse for a moment.
type lockServer struct {
	mu    sync.Mutex
	files []*os.File
}

// serveLocks starts to listen.
func serveLocks() *lockServer {
	l := &lockServer{}
	listen("locks", func(conn *net.UnixConn) {
		if peer, err := proc.PeerOf(conn); err == nil && (peer.UID == 0 || peer.UID == os.Geteuid()) {
			l.mu.Lock()
			defer l.mu.Unlock()
			_ = sendFiles(conn, l.files)
		}
	})
	return l
}

func (l *lockServer) keep(files []*os.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files = files
}

func (l *lockServer) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, file := range l.files {
		_ = file.Close()
	}
	l.files = nil
}

// BorrowLocks returns copies of a supervisor's locks, or none if it does not answer.
func BorrowLocks(supervisor proc.ID) []*os.File {
	conn, err := dial("locks", supervisor)
	if err != nil {
		return nil
	}
	defer conn.Close()
	files, _ := receiveFiles(conn)
	return files
}
