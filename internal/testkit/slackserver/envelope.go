package slackserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

const responsePath = "/responses/"

type object = map[string]any

// A Member is someone in Slack. An empty Team is the server's own.
type Member struct {
	ID, Team string
}

// An Envelope is a command or a press on its way to the app.
type Envelope struct {
	server  *Server
	id      string
	frame   object
	post    *Post // the one whose button was pressed
	acks    int
	answers []Answer
}

// An Answer is what the app sent to an envelope's response_url.
type Answer struct {
	// Text is that of its blocks.
	Text string
	// Private is set if only the asker sees it, and Replaced if it took the place of a message.
	Private, Replaced bool
}

// Command sends /gpu with these words, and returns once that is acknowledged.
func (s *Server) Command(m Member, words string) *Envelope {
	s.t.Helper()
	return s.send("slash_commands", nil, object{
		"command": "/gpu", "text": words, "user_id": m.ID, "team_id": cmp.Or(m.Team, Team), "channel_id": "C0000", "is_enterprise_install": "false",
	})
}

// Press presses a button of a message as it was then, and returns once that is acknowledged.
func (s *Server) Press(m Member, p Post, label string) *Envelope {
	s.t.Helper()
	i := slices.Index(p.Buttons, label)
	if i < 0 {
		s.t.Fatalf("%q has the buttons %q, and not %q", p.Shown, p.Buttons, label)
	}
	b := p.layout.buttons[i]
	return s.send("interactive", &p, object{
		"type": "block_actions", "user": object{"id": m.ID, "team_id": cmp.Or(m.Team, Team)}, "team": object{"id": Team}, "channel": object{"id": p.Channel},
		"message": object{"type": "message", "ts": timestamp(p.index), "text": p.Text, "blocks": p.layout.raw},
		"actions": []object{{"type": "button", "block_id": "b", "action_id": b.actionID, "value": b.value}},
	})
}

func timestamp(index int) string { return fmt.Sprintf("1.%06d", index+1) }

func (s *Server) send(typ string, post *Post, payload object) *Envelope {
	s.t.Helper()
	s.mu.Lock()
	e := &Envelope{server: s, id: fmt.Sprint("envelope-", len(s.envelopes)), post: post}
	payload["response_url"] = fmt.Sprint("http://", s.address, responsePath, len(s.envelopes))
	e.frame = object{"envelope_id": e.id, "type": typ, "payload": payload, "accepts_response_payload": post == nil}
	s.envelopes = append(s.envelopes, e)
	s.mu.Unlock()
	e.Repeat()
	return e
}

// Repeat sends the envelope again, to the next connection in turn, and returns once
// that is acknowledged.
func (e *Envelope) Repeat() {
	s := e.server
	s.t.Helper()
	sent, before := false, 0
	testkit.Eventually(s.t, "the app has acknowledged "+e.id, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !sent && len(s.open) > 0 {
			s.sent++
			e.frame["retry_attempt"], before = e.acks, e.acks
			sent = s.open[s.sent%len(s.open)].WriteJSON(e.frame) == nil
		}
		return sent && e.acks > before
	})
}

// Answers returns those so far.
func (e *Envelope) Answers() []Answer {
	e.server.mu.Lock()
	defer e.server.mu.Unlock()
	return slices.Clone(e.answers)
}

// Answer waits for the first.
func (e *Envelope) Answer() Answer {
	e.server.t.Helper()
	testkit.Eventually(e.server.t, "the app has answered "+e.id, func() bool { return len(e.Answers()) > 0 })
	return e.Answers()[0]
}

// respond serves a response_url, which may be used five times.
func (s *Server) respond(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Text    string
		Blocks  json.RawMessage
		Type    string `json:"response_type"`
		Replace bool   `json:"replace_original"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	shown, valid := parseBlocks(body.Blocks, body.Text)
	index, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, responsePath))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := s.envelopes[index]; {
	case err != nil || !valid || shown.text == "":
		http.Error(w, "invalid_blocks", http.StatusBadRequest)
	case len(e.answers) == 5:
		http.Error(w, "used_url", http.StatusNotFound)
	default:
		replaced := body.Replace && e.post != nil
		if replaced {
			s.messages[e.post.index].Text, s.layouts[e.post.index] = body.Text, shown
		}
		e.answers = append(e.answers, Answer{Text: shown.text, Private: !replaced && body.Type != "in_channel", Replaced: replaced})
		fmt.Fprint(w, "ok")
	}
}
