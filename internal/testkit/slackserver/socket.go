package slackserver

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

// The one app-level token that the server accepts, and its workspace.
const (
	AppToken = "xapp-test-app-token"
	Team     = "T0000"
)

// socketMode is the state of a Server's WebSockets.
type socketMode struct {
	scopes string
	// tickets are the addresses that were given out, each good for one connection.
	tickets map[string]bool
	opened  []time.Time
	// open are those that are sent envelopes, and all those that Stop must close.
	open, all []*websocket.Conn
	sent      int
	envelopes []*Envelope
}

func hasToken(r *http.Request, token string) bool {
	return r.Header.Get("Authorization") == "Bearer "+token || r.PostFormValue("token") == token
}

func (s *Server) authTest(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if !hasToken(r, Token) {
		fmt.Fprint(w, `{"ok": false, "error": "invalid_auth"}`)
		return
	}
	w.Header().Set("X-OAuth-Scopes", s.scopes)
	fmt.Fprintf(w, `{"ok": true, "team": "Lab", "team_id": %q, "user": "gpuwatch", "user_id": "U0BOT", "bot_id": "B0000"}`, Team)
}

func (s *Server) openConnection(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case hasToken(r, Token):
		fmt.Fprint(w, `{"ok": false, "error": "not_allowed_token_type"}`)
	case !hasToken(r, AppToken):
		fmt.Fprint(w, `{"ok": false, "error": "invalid_auth"}`)
	default:
		ticket := fmt.Sprint("ticket-", len(s.tickets))
		s.tickets[ticket] = true
		fmt.Fprintf(w, `{"ok": true, "url": "ws://%s/link/?ticket=%s"}`, s.address, ticket)
	}
}

func (s *Server) link(w http.ResponseWriter, r *http.Request) {
	conn := s.upgrade(w, r)
	if conn == nil {
		return
	}
	defer s.forget(conn)
	go func() {
		for conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(testkit.Timeout)) == nil {
			time.Sleep(time.Second)
		}
	}()
	for {
		var ack struct {
			ID string `json:"envelope_id"`
		}
		if conn.ReadJSON(&ack) != nil {
			return
		}
		s.mu.Lock()
		if i := slices.IndexFunc(s.envelopes, func(e *Envelope) bool { return e.id == ack.ID }); i >= 0 {
			s.envelopes[i].acks++
		}
		s.mu.Unlock()
	}
}

func (s *Server) upgrade(w http.ResponseWriter, r *http.Request) *websocket.Conn {
	const maxConnections = 10
	s.mu.Lock()
	defer s.mu.Unlock()
	ticket := r.URL.Query().Get("ticket")
	if !s.tickets[ticket] || len(s.open) == maxConnections {
		http.Error(w, "refused", http.StatusForbidden)
		return nil
	}
	s.tickets[ticket] = false
	conn, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return nil
	}
	s.open, s.all, s.opened = append(s.open, conn), append(s.all, conn), append(s.opened, time.Now())
	_ = conn.WriteJSON(object{"type": "hello", "num_connections": len(s.open), "connection_info": object{"app_id": "A0000"}})
	return conn
}

func (s *Server) forget(conn *websocket.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = slices.DeleteFunc(s.open, func(other *websocket.Conn) bool { return other == conn })
	conn.Close()
}

// Connections returns how many are open, and when each so far was made.
func (s *Server) Connections() (open int, opened []time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open), slices.Clone(s.opened)
}

// AwaitConnections waits until exactly n are open.
func (s *Server) AwaitConnections(n int) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("Slack has %d connections", n), func() bool { open, _ := s.Connections(); return open == n })
}

// Refresh asks for new connections, as Slack does every few hours.
func (s *Server) Refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.open {
		_ = conn.WriteJSON(object{"type": "disconnect", "reason": "refresh_requested"})
	}
	s.open = nil
}

// Drop cuts every WebSocket without a word.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.all {
		conn.Close()
	}
	s.open, s.all = nil, nil
}

// SetScopes replaces those of the bot token.
func (s *Server) SetScopes(scopes ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes = strings.Join(scopes, ",")
}
