package core

import "github.com/gpuwatch/gpuwatch/internal/core/model"

// Bookings returns those that are not over, the earliest first.
func (s *State) Bookings() []model.BookingView { return s.bookings.Views(s.self.Host) }
