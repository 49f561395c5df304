package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

// The members of the workspace. The first is the user of slackUser.
var (
	slackOwner    = slackserver.Member{ID: "U0OWNER"}
	slackOther    = slackserver.Member{ID: "U0OTHER"}
	slackRoot     = slackserver.Member{ID: "U0ROOT"}
	slackStranger = slackserver.Member{ID: "U0STRANGER"}
)

// slackAccount is the test's own user, unless that is root, who cannot act from Slack.
func slackAccount() string {
	if os.Geteuid() == 0 {
		return "nobody"
	}
	return proc.UserName(os.Geteuid())
}

// slackUser returns the host as slackAccount uses it.
func slackUser(h *lab.Host) *lab.Host {
	if os.Geteuid() == 0 {
		return h.As(65534, 65534)
	}
	return h
}

func slackConfig(s *slackserver.Server) string {
	return fmt.Sprintf(`notifiers:
  lab: {type: slack, token: %s, app_token: %s, channel: C0000, api_url: %q}
users:
  %s: {slack: %s}
  daemon: {slack: %s}
  root: {slack: %s}
`, slackserver.Token, slackserver.AppToken, s.APIURL, slackAccount(), slackOwner.ID, slackOther.ID, slackRoot.ID)
}

// slackLab starts a watcher named gpu01 with these rules, and returns once it is connected.
func slackLab(t *testing.T, gpus int, rules string) (*lab.Host, *slackserver.Server) {
	t.Helper()
	h, s := lab.New(t, gpus), slackserver.Start(t)
	h.Configure("host: gpu01\nsampler: {interval: 50ms}\n%s%s", slackConfig(s), rules)
	h.Watch()
	s.AwaitConnections(1)
	return h, s
}

// wantPrivate waits for an answer that only the asker sees, with all of these words.
func wantPrivate(t *testing.T, e *slackserver.Envelope, words ...string) string {
	t.Helper()
	a := e.Answer()
	if !a.Private {
		t.Errorf("others can see %+v", a)
	}
	wantSlackText(t, a.Text, words...)
	return a.Text
}

// wantUpdated waits until the nth message has these words in the place of its buttons.
func wantUpdated(t *testing.T, s *slackserver.Server, e *slackserver.Envelope, n int, words ...string) {
	t.Helper()
	if a := e.Answer(); !a.Replaced || len(s.Post(n).Buttons) > 0 {
		t.Fatalf("the answer is %+v, and the buttons are %q", a, s.Post(n).Buttons)
	}
	wantSlackText(t, s.Post(n).Shown, words...)
}

func wantSlackText(t *testing.T, text string, words ...string) {
	t.Helper()
	t.Log(text)
	for _, want := range words {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}
