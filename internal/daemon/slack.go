package daemon

import (
	"cmp"
	"context"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/slack"
)

func (w *Watcher) newSlack() *slack.Service {
	return slack.NewService(slack.Watcher{ClientFor: w.ClientFor, Leads: w.leadsSlack, Log: w.journal.Log}, w.options.Config)
}

// leadsSlack reports whether this watcher is the first of the live ones that have the
// app. One that serves all users comes before one that does not.
func (w *Watcher) leadsSlack(ctx context.Context, digest string) (leads, known bool) {
	if w.fleet == nil {
		return true, true
	}
	list := w.fleet.list(ctx)
	return !slices.ContainsFunc(list.hosts, func(h model.Host) bool {
		order := cmp.Or(model.TrueFirst(h.System, w.self.System()), cmp.Compare(h.Name, w.self.Host), cmp.Compare(h.Watcher, w.self.ID))
		return order < 0 && h.Watcher != w.self.ID && !h.Silent && slices.Contains(h.State.SlackApps, digest)
	}), !list.cutOff
}
