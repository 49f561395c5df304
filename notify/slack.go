package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"
)

const slackLimit = 4000 // characters

// SlackSettings are those of the type slack.
type SlackSettings struct {
	WebhookURL string `yaml:"webhook_url" secret:"true" doc:"An incoming webhook. Give this or token."`
	Token      string `yaml:"token" secret:"true" doc:"A bot token with the chat:write scope. Direct messages need one."`
	Channel    string `yaml:"channel" doc:"With token: the channel or member ID for messages that name no recipient."`
	APIURL     string `yaml:"api_url" doc:"With token: the address of the Web API, if it is not https://slack.com/api/."`
	AppToken   string `yaml:"app_token" secret:"true" doc:"With token: an app-level token, which turns on /gpu and the buttons."`
}

// Notifier implements [Settings].
func (s *SlackSettings) Notifier() (Notifier, error) {
	switch {
	case s.WebhookURL == "" && s.Token == "":
		return nil, badSetting("webhook_url", "is missing; give webhook_url, or token and channel")
	case s.Token == "":
		return s.webhook()
	case s.WebhookURL != "":
		return nil, badSetting("token", "cannot go with webhook_url; keep one of them")
	}
	return s.bot()
}

func (s *SlackSettings) webhook() (Notifier, error) {
	if s.APIURL != "" {
		return nil, badSetting("api_url", "goes with token, not with webhook_url")
	}
	if s.AppToken != "" {
		return nil, badSetting("app_token", "goes with token, not with webhook_url")
	}
	u, err := parseURL("webhook_url", s.WebhookURL)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: slackTransport{newTransport(nil), reply.err}}
	return &slackWebhook{url: u.String(), channel: s.Channel, client: client, secrets: urlSecrets(u)}, nil
}

func (s *SlackSettings) bot() (Notifier, error) {
	token, api := strings.TrimSpace(s.Token), slack.APIURL
	n := &slackBot{secrets: secrets{token}, buttons: s.AppToken != ""}
	if s.APIURL != "" {
		u, err := parseURL("api_url", s.APIURL)
		if err != nil {
			return nil, err
		}
		api, n.secrets = strings.TrimSuffix(u.String(), "/")+"/", append(n.secrets, urlSecrets(u)...)
	}
	if s.Channel != "" {
		n.channel = []string{s.Channel}
	}
	client := &http.Client{Transport: slackTransport{newTransport(nil), judgeSlackAPI}}
	n.client = slack.New(token, slack.OptionAPIURL(api), slack.OptionHTTPClient(client))
	return n, nil
}

type slackWebhook struct {
	url, channel string
	client       *http.Client
	secrets      secrets
}

func (*slackWebhook) Traits() Traits { return Traits{Gap: time.Second} }

// Send mentions the recipients, since a webhook cannot write to them directly.
func (n *slackWebhook) Send(ctx context.Context, m Message) error {
	var mentions string
	for _, to := range m.To {
		if isMemberID(to) && len(mentions) < slackLimit/2 {
			mentions += "<@" + to + "> "
		}
	}
	unfurl := false
	err := slack.PostWebhookCustomHTTPContext(ctx, n.url, n.client, &slack.WebhookMessage{
		Channel:     n.channel,
		Text:        mentions + slackText(m, slackLimit-len(mentions)),
		UnfurlLinks: &unfurl,
		UnfurlMedia: &unfurl,
	})
	return n.secrets.scrub(ctx, withoutURL(err))
}

func isMemberID(s string) bool {
	return len(s) > 1 && (s[0] == 'U' || s[0] == 'W') && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == ""
}

type slackBot struct {
	channel []string // none or one
	client  *slack.Client
	buttons bool // whether anyone listens for a press
	secrets secrets
}

func (*slackBot) Traits() Traits { return Traits{Gap: time.Second} }

func (n *slackBot) Send(ctx context.Context, m Message) error {
	recipients := m.recipients(n.channel)
	if len(recipients) == 0 {
		return Permanent(errors.New("the message has no recipient; set channel on the notifier"))
	}
	text := slack.MsgOptionText(slackText(m, slackLimit), false)
	if n.buttons && len(m.Buttons) > 0 {
		text = slack.MsgOptionCompose(text, slack.MsgOptionBlocks(slackBlocks(m)...))
	}
	return n.secrets.scrub(ctx, sendEach(recipients, m.Reached, func(to string) error {
		_, _, err := n.client.PostMessageContext(ctx, to, text,
			slack.MsgOptionDisableMarkdown(), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
		return withoutURL(err)
	}))
}

// slackText escapes m, so that <!channel> is only text.
func slackText(m Message, limit int) string {
	return slackutilsx.EscapeMessage(clip(m.chat(), limit, func(r rune) int {
		if r == '&' || r == '<' || r == '>' {
			return len("&amp;")
		}
		return inUTF16(r)
	}))
}

// slackTransport judges replies before slack-go sees them: it would drop the
// reason in a webhook's refusal, and take a proxy's {} for success.
type slackTransport struct {
	next  http.RoundTripper
	judge func(reply) error
}

func (t slackTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	r, err := exchange(t.next, req)
	if err == nil {
		err = t.judge(r)
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: r.header, Body: io.NopCloser(bytes.NewReader(r.body))}, nil
}

func judgeSlackAPI(r reply) error {
	if err := r.err(); err != nil {
		return err
	}
	var answer struct {
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}
	if json.Unmarshal(r.body, &answer) != nil || !answer.OK && answer.Error == "" {
		return errStrangeReply
	}
	if answer.OK {
		return nil
	}
	err := fmt.Errorf("refused by Slack: %s", answer.Error)
	switch answer.Error {
	case "ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout":
		return RetryAfter(err, r.retryAfter())
	case "not_in_channel", "channel_not_found":
		return Permanent(fmt.Errorf("%w; check the name, and invite the bot to the channel", err))
	}
	return Permanent(err)
}

// withoutURL takes off the layers in which an HTTP client quotes the URL.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
