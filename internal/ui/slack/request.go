package slack

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A request is a member's command, or their press of a button.
type request struct {
	member string
	// team is the workspace where it was made. In a shared channel, memberTeam may be another.
	team, memberTeam string
	responseURL      string
	command          string
	button           *button
}

func (r request) isFrom(team string) bool { return r.team == team && r.memberTeam == team }

// workTimeout bounds what the watchers do for one request.
const workTimeout = 30 * time.Second

func (a *app) serve(ctx context.Context, r request) {
	work, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	s := &session{app: a, member: r.member, visitor: a.watcher.ClientFor(model.Visitor()), now: time.Now()}
	var reply *slack.WebhookMessage
	var err error
	switch {
	case !a.limit.allow(r.member, s.now):
		err = errors.New("that is too many requests, so this one was not done; slow down, and try again in a few seconds")
	case r.button != nil:
		reply, err = s.press(work, r.button)
	default:
		var result answer
		result, err = s.run(work, r.command)
		reply = result.message()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the watcher did not answer in time, so this may or may not have been done")
	}
	if err != nil {
		reply = say("Sorry, %v", err).message()
	}
	if err := a.respond(ctx, r.responseURL, reply); err != nil && ctx.Err() == nil {
		a.logf("the answer to %s was lost: %s", r.member, describe(a.SlackApp, err))
	}
}

// respond tries as often as Slack lets one address be used.
func (a *app) respond(ctx context.Context, url string, reply *slack.WebhookMessage) error {
	const maxTries = 5
	for try := 1; ; try++ {
		err := slack.PostWebhookCustomHTTPContext(ctx, url, a.http, reply)
		if status, ok := errors.AsType[slack.StatusCodeError](err); err == nil || try == maxTries || ok && !status.Retryable() {
			return err
		}
		wait := firstWait << try
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			wait = max(wait, limited.RetryAfter)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// A session is the work on one request.
type session struct {
	*app
	member string
	// visitor looks. It is shown no job's command, so none is sent to Slack.
	visitor api.Client
	now     time.Time
}

// An account is who a member acts as.
type account struct {
	api.Client
	name string
}

// account returns the member's own, or says why they may only look.
func (s *session) account() (account, error) {
	names := s.config().UsersOfSlackMember(s.member)
	if len(names) == 0 {
		return account{}, fmt.Errorf("you can only look, because gpuwatch does not know your account. "+
			"Ask your admin to add this line under users in the config:\n\nYOUR_LOGIN: {slack: %s}", s.member)
	}
	if len(names) > 1 {
		return account{}, fmt.Errorf("the config gives your Slack id to %s; ask your admin to keep only one", strings.Join(names, " and "))
	}
	found, err := user.Lookup(names[0])
	if err != nil {
		return account{}, fmt.Errorf("the config says that you are %s, but %s cannot find that account; ask your admin", names[0], s.config().Host)
	}
	uid, err := strconv.Atoi(found.Uid)
	if err != nil || uid == 0 {
		return account{}, errors.New("nobody can act as root from Slack; ask your admin to list you in users under your own login")
	}
	return account{s.watcher.ClientFor(model.Caller{User: model.User{Name: found.Username, UID: uid}}), found.Username}, nil
}

// hosts returns the watchers of the fleet, or outside one this watcher, which has no id.
func (s *session) hosts(ctx context.Context) ([]model.Host, error) {
	hosts, err := api.Hosts.Call(ctx, s.visitor, api.None{})
	if !model.Refused.Is(err) {
		return hosts, err
	}
	here := model.Host{Name: s.config().Host}
	if here.Snapshot, err = api.Snapshot.Call(ctx, s.visitor, api.None{}); err != nil {
		here.Stale, here.Problem = true, err.Error()
	}
	return []model.Host{here}, ctx.Err()
}
