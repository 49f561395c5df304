package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
)

func TestAnOddMailServersRefusalNamesWhatCuresIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server                mailserver.Options
		advice, key, variable string
	}{
		"it wants a full name":       {server: mailserver.Options{HELO: "gpu01.example.org"}, advice: "set helo", key: "helo: gpu01.example.org"},
		"it has another certificate": {server: mailserver.Options{Name: "mx.example.org"}, advice: "set server_name", key: "server_name: mx.example.org"},
		"it has only RSA":            {server: mailserver.Options{OldTLS: true}, advice: "GODEBUG=tlsrsakex=1", variable: "tlsrsakex=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.server.TLS = "starttls"
			h, server := lab.New(t, 1), mailserver.Start(t, c.server)
			const config = "notifiers: {mail: {type: email, host: %s, port: %d, ca_file: %q, from: gpu@example.org, to: me@example.org, %s}}"
			h.Configure(config, server.Host, server.Port, server.CAFile, "")
			h.Refused(1, c.advice, "check", "--send", "mail")
			h.Configure(config, server.Host, server.Port, server.CAFile, c.key)
			exporting(h, "GODEBUG="+c.variable).Run("check", "--send", "mail")
			if helo := server.Wait(1)[0].HELO; !strings.Contains(helo, ".") {
				t.Errorf("it was greeted with the short name %q", helo)
			}
		})
	}
}

// refusingService answers every request alike, and returns its address.
func refusingService(t *testing.T, status int, contentType, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestSlacksOneWordReasonIsShownAndAWebPageIsNot(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("notifiers: {lab: {type: slack, webhook_url: %q}, page: {type: slack, webhook_url: %q}}",
		refusingService(t, http.StatusGone, "text/html", "channel_is_archived"),
		refusingService(t, http.StatusGone, "text/html", "<html>Sorry</html>"))
	h.Refused(1, "410 Gone: channel_is_archived", "check", "--send", "lab")
	h.Refused(1, "410 Gone\n", "check", "--send", "page")
}

func TestFeishusThrottlingIsTriedAgain(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("notifiers: {lab: {type: webhook, format: feishu, url: %q}}",
		refusingService(t, http.StatusBadRequest, "application/json", `{"code": 9499, "msg": "too many request"}`))
	h.Watch()
	h.Submit("--notify", "lab", "--", "true")
	wantWords(t, h.AwaitEvent(event.NotifyFailed, "9499").Message, "will keep trying")
}
