// Package slackserver runs an HTTP server on loopback that answers as Slack's
// incoming webhooks, Web API and Socket Mode do.
package slackserver

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

// Token is the one bot token that the server accepts.
const Token = "xoxb-test-bot-token"

const webhookPath = "/services/T0000/B0000/test-webhook-secret"

// A Message is one that was posted. Text is as it was sent, with its escapes.
type Message struct {
	Channel string `json:"channel"`
	Text    string `json:"text"`
}

// A Server keeps the messages that it accepts. It stops when the test ends.
type Server struct {
	WebhookURL, APIURL string

	t       testing.TB
	address string

	mu         sync.Mutex
	http       *http.Server
	requests   int
	hanging    bool
	status     int
	retryAfter int
	refusals   map[string]string
	messages   []Message
	layouts    []layout // of each message
	socketMode
}

// Start starts a server on a free port.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, address: "127.0.0.1:0", refusals: map[string]string{}}
	s.scopes, s.tickets = "chat:write,commands", map[string]bool{}
	if err := s.listen(); err != nil {
		t.Fatal(err)
	}
	s.WebhookURL, s.APIURL = "http://"+s.address+webhookPath, "http://"+s.address+"/api/"
	t.Cleanup(s.Stop)
	return s
}

func (s *Server) listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(s.serve)}
	s.address, s.http, s.hanging, s.status = listener.Addr().String(), server, false, 0
	go func() { _ = server.Serve(listener) }() // until Stop
	return nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests++
	hanging, status, retryAfter := s.hanging, s.status, s.retryAfter
	s.mu.Unlock()
	switch {
	case hanging:
		_, _ = io.Copy(io.Discard, r.Body) // or the client's leaving goes unnoticed
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case status != 0:
		if retryAfter > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(retryAfter))
		}
		http.Error(w, "cannot serve "+r.URL.Path, status)
	case r.URL.Path == webhookPath:
		s.webhook(w, r)
	case r.URL.Path == "/api/chat.postMessage":
		s.postMessage(w, r)
	case r.URL.Path == "/api/auth.test":
		s.authTest(w, r)
	case r.URL.Path == "/api/apps.connections.open":
		s.openConnection(w, r)
	case r.URL.Path == "/link/":
		s.link(w, r)
	case strings.HasPrefix(r.URL.Path, responsePath):
		s.respond(w, r)
	default:
		http.Error(w, "no_service", http.StatusNotFound)
	}
}

func (s *Server) webhook(w http.ResponseWriter, r *http.Request) {
	var m Message
	if json.NewDecoder(r.Body).Decode(&m) != nil {
		http.Error(w, "invalid_payload", http.StatusBadRequest)
	} else if refusal := s.accept(m, nil); refusal != "" {
		http.Error(w, refusal, http.StatusBadRequest)
	} else {
		fmt.Fprint(w, "ok")
	}
}

// postMessage fails with the status 200, as Slack does.
func (s *Server) postMessage(w http.ResponseWriter, r *http.Request) {
	m := Message{Channel: r.PostFormValue("channel"), Text: r.PostFormValue("text")}
	refusal := "invalid_auth"
	if hasToken(r, Token) {
		refusal = s.accept(m, json.RawMessage(r.PostFormValue("blocks")))
	}
	w.Header().Set("Content-Type", "application/json")
	if refusal != "" {
		fmt.Fprintf(w, `{"ok": false, "error": %q}`, refusal)
		return
	}
	fmt.Fprintf(w, `{"ok": true, "channel": %q, "ts": "1.000001"}`, m.Channel)
}

// accept keeps m, or says why not.
func (s *Server) accept(m Message, blocks json.RawMessage) (refusal string) {
	if m.Text == "" {
		return "no_text"
	}
	shown, valid := parseBlocks(blocks, m.Text)
	if !valid {
		return "invalid_blocks"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal = s.refusals[m.Channel]; refusal == "" {
		s.messages, s.layouts = append(s.messages, m), append(s.layouts, shown)
	}
	return refusal
}

// Stop cuts every connection and closes the port. The messages are kept.
func (s *Server) Stop() {
	defer s.Drop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.http.Close()
}

// Hang makes the server take requests and never answer, until Restart.
func (s *Server) Hang() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging = true
}

// Fail answers every request with this status, and with a Retry-After unless
// that is 0. The status 0 ends it.
func (s *Server) Fail(status, retryAfterSeconds int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status, s.retryAfter = status, retryAfterSeconds
}

// Restart brings the server back on the same port, after Stop, Hang or Fail.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	testkit.Eventually(s.t, "the Slack server has its port back", func() bool { return s.listen() == nil })
}

// Refuse answers posts to a channel with an error such as channel_not_found.
// The empty error accepts them again.
func (s *Server) Refuse(channel, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals[channel] = refusal
}

// Requests counts the requests so far, whether they were accepted or not.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Messages returns what was accepted, oldest first.
func (s *Server) Messages() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages)
}

// Wait returns the messages once there are at least n.
func (s *Server) Wait(n int) []Message {
	s.t.Helper()
	testkit.Eventually(s.t, "the Slack message has arrived", func() bool { return len(s.Messages()) >= n })
	return s.Messages()
}
