package slackserver

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
)

type textObject struct {
	Type, Text string
}

// A block has the fields of Block Kit that gpuwatch uses.
type block struct {
	Type     string
	Text     *textObject
	Elements []struct {
		Type, Value string
		ActionID    string `json:"action_id"`
		// Text is an object in a button, and a string in a context.
		Text json.RawMessage
	}
}

// A layout is what a message's blocks show.
type layout struct {
	raw     json.RawMessage
	text    string
	buttons []button
}

type button struct {
	label, actionID, value string
}

// parseBlocks keeps to the limits that Slack documents. Without blocks, text is shown.
func parseBlocks(raw json.RawMessage, text string) (_ layout, valid bool) {
	if len(raw) == 0 {
		return layout{text: text}, true
	}
	var blocks []block
	valid = json.Unmarshal(raw, &blocks) == nil && len(blocks) <= 50
	l := layout{raw: raw}
	var lines []string
	within := func(s string, limit int) { valid = valid && s != "" && utf8.RuneCountInString(s) <= limit }
	for _, b := range blocks {
		if limit := map[string]int{"header": 150, "section": 3000}[b.Type]; limit > 0 {
			if b.Text == nil {
				return l, false
			}
			within(b.Text.Text, limit)
			lines = append(lines, b.Text.Text)
		}
		for _, e := range b.Elements {
			var label textObject
			if e.Type != "button" {
				valid = valid && json.Unmarshal(e.Text, &label.Text) == nil
				lines = append(lines, label.Text)
				continue
			}
			valid = valid && json.Unmarshal(e.Text, &label) == nil
			within(label.Text, 75)
			within(e.Value, 2000)
			l.buttons = append(l.buttons, button{label.Text, e.ActionID, e.Value})
		}
	}
	l.text = strings.Join(lines, "\n")
	return l, valid
}

// A Post is a message as a member sees it at one time.
type Post struct {
	Message
	// Shown is the text of its blocks, and Buttons their labels.
	Shown   string
	Buttons []string

	index  int
	layout layout
}

// Post returns the nth message, from 1, once it has arrived.
func (s *Server) Post(n int) Post {
	s.t.Helper()
	s.Wait(n)
	s.mu.Lock()
	defer s.mu.Unlock()
	p := Post{Message: s.messages[n-1], Shown: s.layouts[n-1].text, index: n - 1, layout: s.layouts[n-1]}
	for _, b := range p.layout.buttons {
		p.Buttons = append(p.Buttons, b.label)
	}
	return p
}
