// Package mailserver runs a real SMTP server on loopback for a test.
package mailserver

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

// Options say what a Server asks of its clients. The zero value asks nothing.
type Options struct {
	// TLS is "starttls", "implicit" or "none" (the default).
	TLS string
	// With a Username, clients must log in.
	Username, Password string
	// Name is what the certificate is for, in place of the server's address.
	Name string
	// With a HELO, clients must greet with that name.
	HELO string
	// OldTLS offers nothing but RSA key exchange.
	OldTLS bool
}

// A Server accepts mail and keeps it. It stops when the test ends.
type Server struct {
	Host string
	Port int
	// CAFile holds the certificate to trust, if the server uses TLS.
	CAFile string

	t       testing.TB
	options Options
	tls     *tls.Config

	mu       sync.Mutex
	listener net.Listener
	conns    []net.Conn
	accepted int
	hanging  bool
	refusals map[string]int
	mails    []Mail
}

// Start starts a server on a free port.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{Host: "127.0.0.1", t: t, options: options, refusals: map[string]int{}}
	if options.TLS == "starttls" || options.TLS == "implicit" {
		s.tls, s.CAFile = selfSigned(t, options)
	}
	if err := s.listen(); err != nil {
		t.Fatal(err)
	}
	s.Port = s.listener.Addr().(*net.TCPAddr).Port
	t.Cleanup(s.Stop)
	return s
}

func (s *Server) listen() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(s.Host), Port: s.Port})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.listener, s.hanging = listener, false
	s.mu.Unlock()

	server := smtp.NewServer(smtp.BackendFunc(s.greeted))
	server.Domain, server.ErrorLog = "localhost", log.New(io.Discard, "", 0)
	server.TLSConfig, server.AllowInsecureAuth = s.tls, s.tls == nil
	var tracked net.Listener = trackingListener{listener, s}
	if s.options.TLS == "implicit" {
		tracked = tls.NewListener(tracked, s.tls)
	}
	go func() { _ = server.Serve(tracked) }() // until Stop closes the listener
	return nil
}

// A trackingListener notes each connection, and keeps it from a server that hangs.
type trackingListener struct {
	net.Listener
	s *Server
}

func (l trackingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.s.mu.Lock()
		l.s.conns = append(l.s.conns, conn)
		l.s.accepted++
		hanging := l.s.hanging
		l.s.mu.Unlock()
		if !hanging {
			return conn, nil
		}
	}
}

func (s *Server) greeted(conn *smtp.Conn) (smtp.Session, error) {
	if want := s.options.HELO; want != "" && conn.Hostname() != want {
		return nil, &smtp.SMTPError{Code: 504, Message: "Helo command rejected: need fully-qualified hostname"}
	}
	return &session{server: s, helo: conn.Hostname()}, nil
}

// Stop cuts every connection and closes the port. The mails are kept.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener.Close()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
}

// Hang makes the server accept connections and never answer, until Restart.
func (s *Server) Hang() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging = true
}

// Restart brings the server back on the same port, after Stop or Hang.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	testkit.Eventually(s.t, "the mail server has its port back", func() bool { return s.listen() == nil })
}

// Refuse answers RCPT for an address with an SMTP code, such as 451 or 550.
// The code 0 accepts it again.
func (s *Server) Refuse(address string, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals[address] = code
}

// Connections counts the connections so far.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

// Mails returns what has arrived, oldest first.
func (s *Server) Mails() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

// Wait returns the mails once there are at least n.
func (s *Server) Wait(n int) []Mail {
	s.t.Helper()
	testkit.Eventually(s.t, "the mail has arrived", func() bool { return len(s.Mails()) >= n })
	return s.Mails()
}
