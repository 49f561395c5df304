package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os/user"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func (w *Watcher) book(ctx context.Context, c model.Caller, r model.BookRequest) (model.Booked, error) {
	if err := cmp.Or(r.Check(), w.awaitGPUs(ctx)); err != nil {
		return model.Booked{}, err
	}
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Book{From: from, Request: r} })
	if err != nil {
		return model.Booked{}, err
	}
	for _, name := range r.Users {
		if _, err := user.Lookup(name); err != nil {
			reply.Lines = append(reply.Lines, fmt.Sprintf("--users: %s has no account named %q; check the spelling", w.self.Host, name))
		}
	}
	return model.Booked{ID: reply.IDs[0], Lines: reply.Lines}, nil
}

func (w *Watcher) cancelBooking(ctx context.Context, c model.Caller, id int64) (api.None, error) {
	_, err := w.request(ctx, c, func(from core.From) core.Input { return core.CancelBooking{From: from, ID: id} })
	return api.None{}, err
}

func (w *Watcher) bookings(ctx context.Context, c model.Caller, _ api.None) ([]model.BookingView, error) {
	return read(ctx, w, c, func(s *core.State) ([]model.BookingView, error) { return s.Bookings(), nil })
}
