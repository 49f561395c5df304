package runner

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A Limit takes the place of that of the Job with this Token. Later releases must send the same JSON.
type Limit struct {
	Token      string        `json:"token"`
	Limit      time.Duration `json:"limit_ns"`
	WarnBefore time.Duration `json:"warn_before_ns"`
}

// listenForLimits returns a channel with the latest that a watcher has sent. It must be
// called while the process is still the watcher's user, for it listens to no other.
func listenForLimits() <-chan Limit {
	limits, watcher := make(chan Limit, 1), os.Geteuid()
	listen("limit", func(conn *net.UnixConn) {
		var limit Limit
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		if peer, err := proc.PeerOf(conn); err != nil || peer.UID != watcher || json.NewDecoder(conn).Decode(&limit) != nil {
			return
		}
		select {
		case <-limits:
		default:
		}
		limits <- limit
	})
	return limits
}

// SetLimit tells a supervisor, which need not be this process's, of a new limit.
func SetLimit(supervisor proc.ID, limit Limit) error {
	conn, err := dial("limit", supervisor)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(conn).Encode(limit), conn.Close())
}

// TakesLimits reports whether a supervisor listens for SetLimit. That of the first release does not.
func TakesLimits(supervisor proc.ID) bool {
	conn, err := dial("limit", supervisor)
	return err == nil && conn.Close() == nil
}
