package api

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// atSocket calls f with an address for path, which may be longer than a socket's
// address can be.
func atSocket[T any](path string, f func(*net.UnixAddr) (T, error)) (value T, err error) {
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return value, err
		}
		defer unix.Close(dir)
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))
	}
	return f(&net.UnixAddr{Net: "unix", Name: path})
}

func dial(path string) (*net.UnixConn, proc.Peer, error) {
	conn, err := atSocket(path, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
	if err != nil {
		return nil, proc.Peer{}, err
	}
	peer, err := proc.PeerOf(conn)
	if err != nil {
		_ = conn.Close()
	}
	return conn, peer, err
}

// Listen makes the watcher's socket, in place of one that a killed watcher left.
func Listen(path string) (*net.UnixListener, error) {
	if conn, peer, err := dial(path); err == nil {
		_ = conn.Close()
		return nil, model.Refused.Errorf(
			"another watcher (PID %d) is listening on %s; end it with `gpuwatch stop`, or set GPUWATCH_SOCKET", peer.PID, path)
	}
	listener, err := listen(path)
	if err != nil {
		return nil, model.Unavailable.Errorf("cannot listen on %s: %v; set GPUWATCH_SOCKET to another path", path, err)
	}
	return listener, nil
}

func listen(path string) (*net.UnixListener, error) {
	folderMode, mode := fs.FileMode(0o700), fs.FileMode(0o600)
	if os.Geteuid() == 0 {
		folderMode, mode = 0o755, 0o666
	}
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // if this fails, so does the listening
	}
	listener, err := atSocket(path, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, err
	}
	// The file stays. Removed after the state is let go, it could be a successor's.
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
