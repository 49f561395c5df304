package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slack-go/slack"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A button is one that was pressed, with the message that it is on.
type button struct {
	value, channel string
	message        slack.Msg
}

var (
	errPressed       = errors.New("someone has already answered this message, so nothing more was done")
	errUnknownButton = errors.New("this version of gpuwatch does not know that button, so nothing was done")
)

// press does what a button asks for, and returns its message as it is to read from now on.
func (s *session) press(ctx context.Context, b *button) (*slack.WebhookMessage, error) {
	var p model.Press
	if json.Unmarshal([]byte(b.value), &p) != nil {
		return nil, errUnknownButton
	}
	me, err := s.account()
	if err != nil {
		return nil, err
	}
	// This stops a double tap. A press that it has forgotten meets each action's own check.
	key := b.channel + " " + b.message.Timestamp + " " + p.Event
	if !s.presses.add(key, s.now) {
		return nil, errPressed
	}
	did, err := s.act(ctx, account{me.On(p.Host), me.name}, p)
	if err != nil {
		s.presses.remove(key)
		return nil, err
	}
	return updated(b.message, fmt.Sprintf("<@%s> (%s) %s", s.member, escape(me.name, maxLineBytes), escape(did, maxLineBytes))), nil
}

// updated puts a note in the place of a message's buttons.
func updated(m slack.Msg, note string) *slack.WebhookMessage {
	blocks := slices.DeleteFunc(m.Blocks.BlockSet, func(b slack.Block) bool { return b.BlockType() == slack.MBTAction })
	blocks = append(blocks, slack.NewSectionBlock(slack.NewTextBlockObject(slack.MarkdownType, note, false, true), nil, nil))
	return &slack.WebhookMessage{ReplaceOriginal: true, Text: m.Text + "\n" + note, Blocks: &slack.Blocks{BlockSet: blocks}}
}

// act returns what the member did, as the rest of a sentence.
func (s *session) act(ctx context.Context, me account, p model.Press) (did string, err error) {
	switch p.Action {
	case model.PressReserve:
		return s.reserveOffered(ctx, me, p)
	case model.PressRetry:
		return s.retryFailed(ctx, me, p)
	case model.PressKeep:
		_, err = api.AnswerWarning.Call(ctx, me.Client, model.WarningAnswer{Event: p.Event, User: p.User})
		return fmt.Sprintf("is still using it. If it stays unused, another warning comes at %s.", s.clock(model.KeepFor)), err
	case model.PressRelease:
		_, err = api.AnswerWarning.Call(ctx, me.Client, model.WarningAnswer{Event: p.Event, User: p.User, Release: true})
		return "released it.", err
	}
	return "", errUnknownButton
}

// maxOfferAge keeps a slip of the thumb, far up in a channel, from reserving anything.
const maxOfferAge = 12 * time.Hour

func (s *session) reserveOffered(ctx context.Context, me account, p model.Press) (string, error) {
	if s.now.Sub(p.Time) > maxOfferAge {
		return "", errors.New("this message is old, so nothing was reserved; to see what is free now: /gpu free")
	}
	hosts, err := s.hosts(ctx)
	if err != nil {
		return "", err
	}
	hosts = slices.DeleteFunc(model.Machines(hosts), func(h model.Host) bool { return h.Name != p.Host || h.Stale })
	if len(hosts) == 0 {
		return "", fmt.Errorf("the GPUs of %s cannot be seen now, so nothing was reserved", p.Host)
	}
	r := model.ReserveRequest{Lease: digest(p.Event), GPUs: p.Count, Time: reserveFor, Note: reserveNote}
	if slices.ContainsFunc(hosts[0].Snapshot.Leases, func(l sampler.Lease) bool { return l.ID == r.Lease }) {
		return "", errPressed
	}
	free := slices.DeleteFunc(freeGPUs(hosts[0]), func(index int) bool { return !slices.Contains(p.GPUs, index) })
	if p.Count < 1 || len(free) < p.Count {
		return "", fmt.Errorf("%s on %s %s no longer free, so nothing was reserved; to see what is: /gpu free", text.GPUs(p.GPUs), p.Host, isOrAre(p.GPUs))
	}
	r.GPUIDs = free[:p.Count]
	grant, err := api.Reserve.Call(ctx, me.Client, r)
	return fmt.Sprintf("reserved %s on %s until %s.", text.GPUs(grant.GPUs), p.Host, s.clock(reserveFor)), err
}

// retryFailed leaves out the jobs that have run again since the message.
func (s *session) retryFailed(ctx context.Context, me account, p model.Press) (string, error) {
	var r model.JobsRequest
	for _, id := range p.Jobs {
		standing, err := api.WhyJob.Call(ctx, s.visitor.On(p.Host), id)
		if err != nil {
			return "", err
		}
		if j := standing.Job; j.State.IsFailure() && (j.Started == nil || !j.Started.After(p.Time)) {
			r.Jobs = append(r.Jobs, model.JobRange{From: id, To: id})
		}
	}
	if len(r.Jobs) == 0 {
		return "", errors.New("this has been retried since the message, so nothing was done; see /gpu queue")
	}
	ids, err := api.Retry.Call(ctx, me.Client, r)
	return fmt.Sprintf("queued %s again.", nameJobs("", ids)), err
}
