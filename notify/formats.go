package notify

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"mime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
)

// A format is one service's way of taking a webhook.
type format struct {
	name   string
	write  func(*post, Message) error
	judge  func(reply) error
	traits Traits
	keys   []string // the optional settings that it uses
}

func (f format) hasChats() bool { return slices.Contains(f.keys, "chat_id") }

func findFormat(name string) (format, error) {
	// A gap of 4s keeps a first burst and what follows within 20 a minute.
	formats := []format{
		{"json", writeJSON, reply.err, Traits{Program: true}, []string{"secret", "token"}},
		{"discord", writeDiscord, judgeDiscord, Traits{Gap: 2 * time.Second}, nil},
		{"teams", writeTeams, reply.err, Traits{Gap: time.Second}, nil},
		{"telegram", writeTelegram, judgeTelegram, Traits{Gap: 4 * time.Second}, []string{"chat_id"}},
		{"ntfy", writeNtfy, reply.err, Traits{Gap: 5 * time.Second}, []string{"token"}},
		{"feishu", writeFeishu, judgeFeishu, Traits{Gap: time.Second}, []string{"secret"}},
		{"dingtalk", writeDingTalk, judgeDingTalk, Traits{Gap: 4 * time.Second}, []string{"secret"}},
		{"wecom", writeWeCom, judgeWeCom, Traits{Gap: 4 * time.Second}, nil},
	}
	var names []string
	for _, f := range formats {
		if strings.EqualFold(f.name, name) {
			return f, nil
		}
		names = append(names, f.name)
	}
	return format{}, badSetting("format", "unknown format %q; use one of %s", name, strings.Join(names, ", "))
}

// writeJSON posts the event. Its other fields say all that the default text
// does, so message takes only what a template or the sender made of that text.
func writeJSON(p *post, m Message) error {
	e := m.Event
	switch {
	case m.Brief != "":
		e.Message = m.Brief
	case m.Text != "":
		e.Message = strings.Replace(m.Text, Compose(e).Text, e.Message, 1)
	}
	err := p.setJSON(struct {
		event.Event
		To     []string `json:"to,omitempty"`
		Folded int      `json:"folded,omitempty"`
	}{e, m.To, m.Folded})
	if p.secret != "" {
		p.header.Set("X-Gpuwatch-Signature", "sha256="+hex.EncodeToString(sign(p.secret, p.body)))
	}
	return err
}

func writeDiscord(p *post, m Message) error {
	type mentions struct {
		Parse []string `json:"parse"`
	}
	p.setQuery("wait", "true") // or a message that is dropped still succeeds
	return p.setJSON(struct {
		Content  string   `json:"content"`
		Mentions mentions `json:"allowed_mentions"`
	}{clip(m.chat(), 2000, inUTF16), mentions{Parse: []string{}}})
}

func judgeDiscord(r reply) error {
	var answer struct {
		RetryAfter float64 `json:"retry_after"`
	}
	err := r.err()
	if err != nil && json.Unmarshal(r.body, &answer) == nil && answer.RetryAfter > 0 {
		return RetryAfter(err, max(seconds(answer.RetryAfter), r.retryAfter()))
	}
	return err
}

// writeTeams posts an Adaptive Card of text runs, which unlike text blocks
// are not read as Markdown.
func writeTeams(p *post, m Message) error {
	type element struct {
		Type    string    `json:"type"`
		Version string    `json:"version,omitempty"`
		Body    []element `json:"body,omitempty"`
		Spacing string    `json:"spacing,omitempty"`
		Inlines []element `json:"inlines,omitempty"`
		Text    string    `json:"text,omitempty"`
	}
	type attachment struct {
		ContentType string  `json:"contentType"`
		Content     element `json:"content"`
	}
	// Teams counts its own markup towards the 28 KB, so stay well below.
	text := clip(m.chat(), 20_000, func(r rune) int {
		if r == '\n' {
			return 100 // the block around a line
		}
		return inJSON(r)
	})
	card := element{Type: "AdaptiveCard", Version: "1.2"}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }) {
		card.Body = append(card.Body, element{Type: "RichTextBlock", Spacing: "None", Inlines: []element{{Type: "TextRun", Text: line}}})
	}
	return p.setJSON(struct {
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}{"message", []attachment{{"application/vnd.microsoft.card.adaptive", card}}})
}

func writeTelegram(p *post, m Message) error {
	if p.url.Query().Has("chat_id") {
		p.setQuery("chat_id", p.chat)
	}
	return p.setJSON(struct {
		ChatID string `json:"chat_id"`
		Text   string `json:"text"`
	}{p.chat, clip(m.chat(), 4096, inUTF16)})
}

func judgeTelegram(r reply) error {
	var answer struct {
		OK          *bool  `json:"ok"`
		Code        int    `json:"error_code"`
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter float64 `json:"retry_after"`
		} `json:"parameters"`
	}
	if json.Unmarshal(r.body, &answer) != nil || answer.OK == nil {
		return r.strange()
	}
	if *answer.OK {
		return nil
	}
	err := r.refusal(answer.Code, answer.Description)
	if answer.Code == 429 || answer.Code >= 500 || answer.Parameters.RetryAfter > 0 {
		return RetryAfter(err, max(seconds(answer.Parameters.RetryAfter), r.retryAfter()))
	}
	return err
}

func writeNtfy(p *post, m Message) error {
	p.header.Set("Title", mime.BEncoding.Encode("utf-8", m.header()))
	p.header.Set("Content-Type", "text/plain; charset=utf-8")
	// At 4,096 bytes ntfy turns the text into an attachment.
	p.body = []byte(clip(m.body(), 4095, inBytes))
	return nil
}

func writeFeishu(p *post, m Message) error {
	var body struct {
		Timestamp string `json:"timestamp,omitempty"`
		Sign      string `json:"sign,omitempty"`
		Type      string `json:"msg_type"`
		Content   struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	body.Type, body.Content.Text = "text", clip(m.chat(), 19_000, inJSON)
	if p.secret != "" {
		// Unlike DingTalk's, this signature has the time in the key, and no data.
		body.Timestamp = strconv.FormatInt(time.Now().Unix(), 10)
		body.Sign = base64.StdEncoding.EncodeToString(sign(body.Timestamp+"\n"+p.secret, nil))
	}
	return p.setJSON(body)
}

func judgeFeishu(r reply) error {
	var answer struct {
		Code    *int   `json:"code"`
		Message string `json:"msg"`
	}
	if json.Unmarshal(r.body, &answer) != nil || answer.Code == nil {
		return r.strange()
	}
	return r.coded(*answer.Code, answer.Message, map[int]time.Duration{9499: 10 * time.Second, 11232: 10 * time.Second})
}

func writeDingTalk(p *post, m Message) error {
	if p.secret != "" {
		now := strconv.FormatInt(time.Now().UnixMilli(), 10)
		p.setQuery("timestamp", now)
		p.setQuery("sign", base64.StdEncoding.EncodeToString(sign(p.secret, []byte(now+"\n"+p.secret))))
	}
	return writeMsgtype(p, clip(m.chat(), 19_000, inJSON))
}

func judgeDingTalk(r reply) error {
	return judgeErrcode(r, map[int]time.Duration{-1: 0, 130101: time.Minute, 410100: time.Minute})
}

func writeWeCom(p *post, m Message) error { return writeMsgtype(p, clip(m.chat(), 2048, inBytes)) }

func judgeWeCom(r reply) error {
	return judgeErrcode(r, map[int]time.Duration{-1: 0, 45009: time.Minute, 45033: 0})
}

// writeMsgtype writes the body that DingTalk and WeCom share.
func writeMsgtype(p *post, content string) error {
	var body struct {
		Type string `json:"msgtype"`
		Text struct {
			Content string `json:"content"`
		} `json:"text"`
	}
	body.Type, body.Text.Content = "text", content
	return p.setJSON(body)
}

// judgeErrcode reads the reply that DingTalk and WeCom share.
func judgeErrcode(r reply, busy map[int]time.Duration) error {
	var answer struct {
		Code    *int   `json:"errcode"`
		Message string `json:"errmsg"`
	}
	if json.Unmarshal(r.body, &answer) != nil || answer.Code == nil {
		return r.strange()
	}
	return r.coded(*answer.Code, answer.Message, busy)
}

// coded judges a reply whose body has a code that is 0 for success. The codes
// in busy will pass, each after its wait.
func (r reply) coded(code int, message string, busy map[int]time.Duration) error {
	if code == 0 {
		return nil
	}
	err := r.refusal(code, message)
	if wait, ok := busy[code]; ok {
		return RetryAfter(err, max(wait, r.retryAfter()))
	}
	return err
}

// refusal is an error in the body, which is permanent unless the status says otherwise.
func (r reply) refusal(code int, message string) error {
	err := fmt.Errorf("refused with code %d: %s", code, message)
	if status := r.err(); status != nil && !Classify(status).Permanent {
		return RetryAfter(err, r.retryAfter())
	}
	return Permanent(err)
}

// strange judges a reply that lacks the service's verdict.
func (r reply) strange() error {
	if err := r.err(); err != nil {
		return err
	}
	return errStrangeReply
}
