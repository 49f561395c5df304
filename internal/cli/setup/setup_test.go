package setup

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/notify"
)

// typed returns a terminal on which these lines, and then Ctrl-D, have been typed.
func typed(t *testing.T, lines string) *Terminal {
	t.Helper()
	ours, theirs, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ours.Close(); theirs.Close() })
	if _, err := ours.WriteString(lines + "\x04"); err != nil {
		t.Fatal(err)
	}
	return OpenTerminal(theirs, theirs)
}

// No case here is sent: the settings are only compared.
func TestTheAnswersMakeTheMailSettings(t *testing.T) {
	for name, c := range map[string]struct {
		flags Flags
		lines string
		want  notify.EmailSettings
	}{
		"a provider asks only for the password": {Flags{Email: "Alice <a@GMail.com>"}, "\nabcd efgh\u00a0ijkl\n",
			notify.EmailSettings{Host: "smtp.gmail.com", Port: 587, TLS: "starttls", Username: "a@GMail.com", Password: "abcdefghijkl", From: "a@GMail.com", To: []string{"a@GMail.com"}}},
		"other passwords keep their spaces": {Flags{Email: "a@qq.com"}, " p w\n",
			notify.EmailSettings{Host: "smtp.qq.com", Port: 465, TLS: "implicit", Username: "a@qq.com", Password: " p w", From: "a@qq.com", To: []string{"a@qq.com"}}},
		"a university at a provider": {Flags{Email: "a@example.edu"}, "smtp.gmail.com\n\npw\n",
			notify.EmailSettings{Host: "smtp.gmail.com", Port: 587, TLS: "starttls", Username: "a@example.edu", Password: "pw", From: "a@example.edu", To: []string{"a@example.edu"}}},
		"Microsoft through another account": {Flags{Email: "a@outlook.com"}, "smtp.gmail.com:465\nb@gmail.com\npw\n",
			notify.EmailSettings{Host: "smtp.gmail.com", Port: 465, TLS: "implicit", Username: "b@gmail.com", Password: "pw", From: "b@gmail.com", To: []string{"a@outlook.com"}}},
		"a server with a short login, after slips": {Flags{Email: "a@example.edu"}, "\nsmtp://x\nx:0\nmx.example.edu\nssl\n\nalice\npw\n",
			notify.EmailSettings{Host: "mx.example.edu", TLS: "starttls", Username: "alice", Password: "pw", From: "a@example.edu", To: []string{"a@example.edu"}}},
		"a relay without encryption gets no password": {Flags{Email: "a@gmail.com", MailServer: "relay.example.edu:25"}, "none\n",
			notify.EmailSettings{Host: "relay.example.edu", Port: 25, TLS: "none", From: "a@gmail.com", To: []string{"a@gmail.com"}}},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := mailboxFrom(c.flags)
			if err == nil {
				err = m.complete(t.Context(), typed(t, c.lines))
			}
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(&c.want, m.notifier().Settings); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEveryProviderHasValidAndEncryptedSettings(t *testing.T) {
	for _, p := range providers {
		for _, domain := range p.domains {
			m, err := mailboxFrom(Flags{Email: "alice@" + domain})
			if err != nil || m.server != p.server || m.tls == "none" || m.notifier().Missing != "password" || p.password == "" {
				t.Fatalf("%s: %+v, %v", domain, m, err)
			}
			m.password = "pw"
			if _, err := m.notifier().Settings.Notifier(); err != nil {
				t.Errorf("%s: %v", domain, err)
			}
		}
	}
}

func TestAWebhooksHostGivesItsService(t *testing.T) {
	for url, want := range map[string]string{
		"https://hooks.slack.com/services/T/B/x":         "slack",
		"https://mattermost.example.org/hooks/x":         "slack",
		"https://notdiscord.com/x":                       "slack",
		"https://discord.com/api/webhooks/1/x/slack":     "slack",
		" https://Discord.com/api/webhooks/1/x\n":        "discord",
		"https://prod-1.westus.logic.azure.com:443/x":    "teams",
		"https://open.feishu.cn/open-apis/bot/v2/hook/x": "feishu",
		"https://oapi.dingtalk.com/robot/send":           "dingtalk",
		"https://qyapi.weixin.qq.com/cgi-bin/webhook":    "wecom",
		"https://ntfy.sh/slack":                          "ntfy",
	} {
		var w webhook
		err := w.setURL(url)
		if err == nil {
			_, err = w.notifier().Settings.Notifier()
		}
		if got := w.notifier().Name; err != nil || got != want {
			t.Errorf("%q gives %s, %v; want %s", url, got, err, want)
		}
	}
}

func TestBadFlagsAreRefusedWithoutQuotingASecret(t *testing.T) {
	for flags, want := range map[Flags]string{
		{Email: "alice"}:                                "--email: this is not one mail address",
		{Email: "a@example.org, b@example.org"}:         "not one mail address",
		{Email: `"a b"@gmail.com`}:                      "not one mail address",
		{Email: "https://example.org/hunter2"}:          "not one mail address",
		{Email: "a@example.org"}:                        "mail server of example.org; give it with --mail-server",
		{Email: "a@hotmail.com"}:                        "Microsoft takes no password",
		{Email: "a@example.org", MailServer: "x:99999"}: "--mail-server:",
		{MailServer: "localhost"}:                       "needs --email",
		{SlackWebhook: "hooks.example.org/hunter2"}:     "starting with https://",
		{SlackWebhook: "https://example.org/hunter2%"}:  "starting with https://",
	} {
		if _, err := New(flags, nil, io.Discard); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v; want %q", flags, err, want)
		}
	}
}

func TestWithoutATerminalAProvidersPasswordIsLeftForLater(t *testing.T) {
	var out strings.Builder
	s, err := New(Flags{Email: "alice@gmail.com"}, nil, &out)
	if err != nil {
		t.Fatal(err)
	}
	// Whatever the code does, no provider is to be reached from here.
	s.destinations[0].(*mailbox).server = server{"127.0.0.1", 1}
	dir := t.TempDir()
	result, err := s.Run(t.Context(), dir+"/config.yaml")
	if err != nil || result.Ready || strings.Contains(out.String(), "Sending") || !strings.Contains(out.String(), "put the password in "+dir+"/mail.password") {
		t.Errorf("got %+v, %v, after:\n%s", result, err, &out)
	}
}
