package web

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A timeline is the part of the page that shows the coming days.
type timeline struct {
	model.Forecast
	Bookings []model.BookingView `json:"bookings"`
}

func (w Watcher) readTimeline(ctx context.Context) (t timeline, err error) {
	if t.Forecast, err = api.Forecast.Call(ctx, w.Client, model.ForecastRequest{}); err != nil {
		return t, err
	}
	for i := range t.Busy {
		row := &t.Busy[i]
		row.User, row.Basis = sampler.Text(userName(row.User)), text.Line(row.Basis)
	}
	t.Bookings, err = api.Bookings.Call(ctx, w.Client, api.None{})
	for i := range t.Bookings {
		b := &t.Bookings[i]
		b.User, b.Note = text.Line(b.User), text.Line(b.Note)
		for j, user := range b.Users {
			b.Users[j] = text.Line(user)
		}
	}
	return t, err
}
