package e2e

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestPromise5ToldOrVisiblyNot(t *testing.T) {
	t.Parallel()
	// The rule fires once, so a later mail can only be that first one.
	setUp := func(t *testing.T) (*lab.Host, *mailserver.Server, *slackserver.Server) {
		t.Parallel()
		h, mail, slack := lab.New(t, 1), mailserver.Start(t, mailserver.Options{}), slackserver.Start(t)
		h.Configure(`
notifiers:
  mail: {type: email, host: %s, port: %d, tls: none, from: gpu@example.org, to: me@example.org}
  lab: {type: slack, webhook_url: %q}
rules:
  - {name: gpu-free, when: idle, once: true, do: [{notify: [mail, lab]}]}
`, mail.Host, mail.Port, slack.WebhookURL)
		return h, mail, slack
	}
	wantTheMail := func(h *lab.Host, mail *mailserver.Server) {
		h.T.Helper()
		wantWords(h.T, mail.Wait(1)[0].Text, "gpu-free")
		var fired int
		for _, e := range h.Events(event.RuleFired) {
			if e.Rule == "gpu-free" {
				fired++
			}
		}
		if fired != 1 {
			h.T.Errorf("the rule has fired %d times", fired)
		}
	}

	t.Run("a server that is down gets it later", func(t *testing.T) {
		h, mail, _ := setUp(t)
		mail.Stop()
		h.Watch()
		h.AwaitEvent(event.NotifyFailed, "will keep trying")
		mail.Restart()
		wantTheMail(h, mail)
	})

	t.Run("also after a restart", func(t *testing.T) {
		h, mail, _ := setUp(t)
		mail.Refuse("me@example.org", 451)
		h.Watch()
		h.AwaitEvent(event.NotifyFailed, "will keep trying")
		h.Run("stop")
		mail.Refuse("me@example.org", 0)
		h.Watch()
		wantTheMail(h, mail)
	})

	t.Run("a server that hangs delays nothing else, and kill -9 loses nothing", func(t *testing.T) {
		h, mail, slack := setUp(t)
		mail.Hang()
		h.Watch()
		testkit.Eventually(t, "the mail is stuck", func() bool { return mail.Connections() > 0 })
		slack.Wait(1)
		wantEnding(h, h.Submit("--", "true"), "succeeded", 1)
		if failed := h.Events(event.NotifyFailed); len(failed) > 0 {
			t.Errorf("Slack or the job waited until the mail timed out: %v", failed)
		}
		h.Watcher().Kill()
		mail.Restart()
		h.Watch()
		wantTheMail(h, mail)
	})

	t.Run("a refusal for good is told", func(t *testing.T) {
		h, mail, _ := setUp(t)
		mail.Refuse("me@example.org", 550)
		h.Watch()
		failure := h.AwaitEvent(event.NotifyFailed, "given up")
		wantWords(t, failure.Message, "mail", "550")
		wantText(t, "its rule", failure.Rule, "gpu-free")
	})
}
