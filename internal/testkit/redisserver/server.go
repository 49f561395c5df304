// Package redisserver runs real Redis servers for tests: alone, behind
// Sentinel or as a Cluster, on free loopback ports. They die with the test.
package redisserver

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

const (
	loopback = "127.0.0.1"
	// serverReady lacks its first letter, whose case differs for a Unix socket.
	serverReady = "eady to accept connections"
)

// A Server is one redis-server process. It saves nothing, so it restarts empty.
type Server struct {
	t    testing.TB
	dir  string
	port string
	url  string
	args []string

	process *os.Process
	exited  chan struct{}
}

// Start runs a server. Each of args is a word of its command line, as in
// Start(t, "--requirepass", "secret").
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := prepare(t)
	s.start(args...)
	return s
}

// StartACL runs a server with one user, who has these ACL rules, such as
// "~*" and "+@all". Its URL logs in as that user.
func StartACL(t testing.TB, user, password string, rules ...string) *Server {
	t.Helper()
	s := Start(t, append([]string{"--user", "default", "off", "--user", user, "on", ">" + password}, rules...)...)
	s.url = "redis://" + user + ":" + password + "@" + s.Addr()
	return s
}

// StartUnix runs a server that listens only on a Unix socket.
func StartUnix(t testing.TB, args ...string) *Server {
	t.Helper()
	s := prepare(t)
	socket := filepath.Join(s.dir, "socket")
	s.url = "unix://" + socket
	s.start(append([]string{"--port", "0", "--unixsocket", socket}, args...)...)
	return s
}

func prepare(t testing.TB) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "redis") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, dir: dir, port: reservePort(t)}
	s.url = "redis://" + s.Addr()
	t.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	return s
}

// reservePort returns a port that stays free while its server is down. It is
// below those that the kernel hands out, and its UDP twin keeps other tests off.
func reservePort(t testing.TB) string {
	t.Helper()
	for range 1000 {
		port := strconv.Itoa(20000 + rand.IntN(6000))
		twin, err := net.ListenPacket("udp", loopback+":"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = twin.Close() })
		if probe, err := net.Listen("tcp", loopback+":"+port); err == nil {
			_ = probe.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return ""
}

func (s *Server) start(args ...string) {
	s.t.Helper()
	s.args = append([]string{
		"--bind", loopback, "--port", s.port, "--save", "",
		"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb",
	}, args...)
	s.run(serverReady, s.args...)
}

// run returns once the server's log holds ready. Connecting would not tell this
// server from a stranger on its port.
func (s *Server) run(ready string, args ...string) {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(testkit.Program(s.t, "redis-server"), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	testkit.Eventually(s.t, "redis-server is ready", func() bool {
		said, _ := os.ReadFile(log.Name())
		select {
		case <-exited:
			s.t.Fatalf("redis-server exited:\n%s", said)
		default:
		}
		return bytes.Contains(said, []byte(ready))
	})
}

// URL returns the server's address as a config would have it.
func (s *Server) URL() string { return s.url }

// Addr returns host:port.
func (s *Server) Addr() string { return loopback + ":" + s.port }

// Port returns the port alone.
func (s *Server) Port() string { return s.port }

// Client returns a new client, which is closed when the test ends.
func (s *Server) Client() redis.UniversalClient { return Connect(s.t, s.url) }

// Connect returns a new client for url, which is closed when the test ends.
func Connect(t testing.TB, url string) redis.UniversalClient {
	t.Helper()
	client, err := redisconn.Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Do runs one command on a connection of its own, and fails the test on an error.
func (s *Server) Do(words ...string) {
	s.t.Helper()
	if err := s.try(words...); err != nil {
		s.t.Fatalf("%v: %v", words, err)
	}
}

func (s *Server) try(words ...string) error {
	client := s.Client()
	defer client.Close()
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	return client.Do(s.t.Context(), args...).Err()
}

// Kill ends the server as kill -9 does, and waits until it is gone.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may be dead already
		<-s.exited
	}
}

// Restart kills the server if it runs, and starts it empty on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	_ = os.Remove(filepath.Join(s.dir, "dump.rdb")) // replication may have left one
	s.run(serverReady, s.args...)
}

// Freeze stops the process: connections open, and nothing answers.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on, with the commands that it was sent meanwhile.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig syscall.Signal) {
	if err := s.process.Signal(sig); err != nil {
		s.t.Fatal(err)
	}
}
