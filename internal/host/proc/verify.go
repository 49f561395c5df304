package proc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"
)

// ErrPeersUnknown means that [PeerOf] gives wrong answers on this kernel. Old
// gVisor names the process that asks, so to root every caller would be root.
var ErrPeersUnknown = errors.New("this kernel does not say who is calling on a Unix socket (SO_PEERCRED)")

// VerifyPeers has a child connect, and sees whether the kernel names it. The
// command must call [Connect] with its standard input.
func VerifyPeers(command ...string) error {
	address := &net.UnixAddr{Net: "unix", Name: "@gpuwatch/peer/" + rand.Text()}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	child := exec.Command(command[0], command[1:]...)
	child.Stdin = strings.NewReader(address.Name)
	if err := child.Start(); err != nil {
		return err
	}
	go func() {
		_ = child.Wait()
		_ = listener.Close() // if it has failed, nobody will come
	}()
	_ = listener.SetDeadline(time.Now().Add(time.Minute))
	conn, err := listener.AcceptUnix()
	if err != nil {
		return fmt.Errorf("a child process did not connect: %w", err)
	}
	defer conn.Close()
	if peer, err := PeerOf(conn); err != nil || peer.PID != child.Process.Pid {
		return ErrPeersUnknown
	}
	return nil
}

// Connect is the child's part of [VerifyPeers]. It stays until the parent has
// looked, for some kernels forget a peer that has exited.
func Connect(in io.Reader) error {
	address, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	conn, err := net.Dial("unix", string(address))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.Copy(io.Discard, conn)
	return err
}
