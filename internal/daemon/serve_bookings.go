package daemon

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func (w *Watcher) bookings(ctx context.Context, c model.Caller, _ api.None) ([]model.BookingView, error) {
	return read(ctx, w, c, func(s *core.State) ([]model.BookingView, error) { return s.Bookings(), nil })
}
