package setup

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/notify"
)

// formats has the domains of the chat services that do not take Slack's format.
var formats = map[string]string{
	"discord.com": "discord", "discordapp.com": "discord",
	"logic.azure.com": "teams", "api.powerplatform.com": "teams",
	"open.feishu.cn": "feishu", "open.larksuite.com": "feishu",
	"oapi.dingtalk.com":   "dingtalk",
	"qyapi.weixin.qq.com": "wecom",
	"ntfy.sh":             "ntfy",
}

// A webhook is a chat's address. The whole of it is a secret.
type webhook struct {
	url string
	// format is empty for Slack's.
	format string
}

func (w *webhook) setURL(s string) error {
	s = strings.TrimSpace(s)
	u, err := url.Parse(s)
	if err == nil {
		_, err = (&notify.SlackSettings{WebhookURL: s}).Notifier()
	}
	if err != nil { // which may quote the URL
		return errors.New("this is not a web address; paste the whole webhook, starting with https://")
	}
	*w = webhook{url: s}
	if strings.HasSuffix(u.Path, "/slack") && strings.Contains(u.Path, "/webhooks/") {
		return nil // Discord's way to take Slack's format
	}
	for domain, format := range formats {
		if strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+domain) {
			w.format = format
		}
	}
	return nil
}

func (*webhook) complete(context.Context, *Terminal) error { return nil }

func (w *webhook) correct(ctx context.Context, t *Terminal) error {
	return t.askSecret(ctx, "Webhook, or Enter for the same one", func(s string) error {
		if s == "" {
			return nil
		}
		return w.setURL(s)
	})
}

func (w *webhook) notifier() config.FirstNotifier {
	if w.format == "" {
		return config.FirstNotifier{Name: "slack", Type: "slack", Settings: &notify.SlackSettings{WebhookURL: w.url}}
	}
	return config.FirstNotifier{Name: w.format, Type: "webhook", Settings: &notify.WebhookSettings{URL: w.url, Format: w.format}}
}
