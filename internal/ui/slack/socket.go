package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// callTimeout bounds one call of Slack's Web API.
const callTimeout = 20 * time.Second

// An app is one Slack app at work.
type app struct {
	config.SlackApp
	watcher Watcher
	config  func() *config.Config
	http    *http.Client

	envelopes, presses *recent
	limit              *limiter
	// status is the last thing that was logged of the connection.
	status string
}

func newApp(s *Service, settings config.SlackApp) *app {
	return &app{
		SlackApp: settings, watcher: s.watcher, config: s.config.Load, http: &http.Client{Timeout: callTimeout},
		envelopes: &recent{}, presses: &recent{}, limit: &limiter{},
	}
}

func (a *app) logf(format string, args ...any) {
	a.watcher.Log(fmt.Sprintf("Slack (notifier %s): ", a.Notifier) + fmt.Sprintf(format, args...))
}

// report logs how the connection stands, if that has changed.
func (a *app) report(err error) {
	status := "connected"
	if err != nil {
		status = "not connected, and trying again: " + describe(a.SlackApp, err)
	}
	if status != a.status {
		a.status = status
		a.logf("%s", status)
	}
}

// describe words an error of slack-go's without the secrets that it may quote.
func describe(settings config.SlackApp, err error) string {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return text.Line(strings.NewReplacer(settings.Token, "***", settings.AppToken, "***").Replace(err.Error()))
}

type httpClient interface {
	Do(*http.Request) (*http.Response, error)
}

func newClient(settings config.SlackApp, via httpClient) *slack.Client {
	return slack.New(settings.Token, slack.OptionAppLevelToken(settings.AppToken),
		slack.OptionAPIURL(cmp.Or(settings.APIURL, slack.APIURL)), slack.OptionHTTPClient(via))
}

// stayConnected returns when ctx ends.
func (a *app) stayConnected(ctx context.Context) {
	var answers sync.WaitGroup
	defer answers.Wait()
	a.status = ""
	client := newClient(a.SlackApp, &pacedClient{next: a.http})
	var team string
	take := func(r request) {
		if r.isFrom(team) {
			answers.Go(func() { a.serve(ctx, r) })
		}
	}
	for {
		var err error
		if team == "" {
			team, err = teamOf(ctx, client)
		}
		if err == nil {
			err = a.listen(ctx, socketmode.New(client), take)
		}
		if ctx.Err() != nil {
			return
		}
		a.report(err)
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			_ = sleep(ctx, limited.RetryAfter) // its end shows in the next call
		}
	}
}

// teamOf returns the workspace in which the app is installed.
func teamOf(ctx context.Context, client *slack.Client) (string, error) {
	identity, err := client.AuthTestContext(ctx)
	switch {
	case err != nil:
		return "", err
	case identity.TeamID == "":
		return "", errors.New("the answer to auth.test names no workspace")
	}
	return identity.TeamID, nil
}

// listen passes on each request once. It outlasts a lost connection, and returns when
// a new one cannot be made: slack-go would wait up to five minutes to try again.
func (a *app) listen(ctx context.Context, socket *socketmode.Client, take func(request)) error {
	ctx, end := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { end(socket.RunContext(ctx)) })
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case e := <-socket.Events:
			if failure, ok := e.Data.(*slack.ConnectionErrorEvent); ok {
				end(failure.ErrorObj)
			}
			// Slack waits 3 s for this, so the answer follows by itself.
			if e.Request != nil && e.Request.EnvelopeID != "" {
				_ = socket.AckCtx(ctx, e.Request.EnvelopeID, nil) // it fails only when ctx has ended
			}
			if r, ok := a.read(e); ok && a.envelopes.add(e.Request.EnvelopeID, time.Now()) {
				take(r)
			}
		}
	}
}

// read returns the request in an event, and logs what else matters.
func (a *app) read(e socketmode.Event) (request, bool) {
	switch data := e.Data.(type) {
	case slack.SlashCommand:
		return request{member: data.UserID, team: data.TeamID, memberTeam: data.TeamID, responseURL: data.ResponseURL, command: data.Text}, true
	case slack.InteractionCallback:
		if actions := data.ActionCallback.BlockActions; len(actions) > 0 {
			return request{
				member: data.User.ID, team: data.Team.ID, memberTeam: cmp.Or(data.User.TeamID, data.Team.ID), responseURL: data.ResponseURL,
				button: &button{value: actions[0].Value, channel: data.Channel.ID, message: data.Message.Msg},
			}, true
		}
	case *socketmode.ConnectedEvent:
		a.report(nil)
	case *socketmode.ErrorBadMessage:
		a.logf("a message from Slack was skipped: %s", describe(a.SlackApp, data.Cause))
	}
	return request{}, false
}

// A pacedClient spaces the calls that make a connection. slack-go does not back off
// after a connection that was made and then dropped.
type pacedClient struct {
	next *http.Client
	pace backoff
}

func (c *pacedClient) Do(req *http.Request) (*http.Response, error) {
	if err := sleep(req.Context(), c.pace.next(time.Now())); err != nil {
		return nil, err
	}
	return c.next.Do(req)
}
