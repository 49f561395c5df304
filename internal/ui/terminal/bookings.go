package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Bookings draws a table of bookings, each with its present or next time.
func Bookings(w io.Writer, bookings []model.BookingView, now time.Time, style Style) error {
	t := Table{Columns: []Column{
		{Title: "ID"}, {Title: "FOR", Shrink: true}, {Title: "GPUS"}, {Title: "FROM"}, {Title: "TO"}, {Title: "AGAIN"}, {Title: "NOTE", Shrink: true},
	}}
	for _, b := range bookings {
		users, end, again := strings.Join(append([]string{b.User}, b.Users...), ", "), "undrain", absent
		if b.Drain {
			users = "nobody (drain)"
		}
		if !b.End.IsZero() {
			end = units.FormatTime(b.End, now)
		}
		if len(b.Repeats) > 0 {
			again = "weekly until " + units.FormatTime(b.Repeats[len(b.Repeats)-1].Start, now)
		}
		t.Add(Strong.Cell(strconv.FormatInt(b.ID, 10)), Accent.Cell(users), Plain.Cell(cmp.Or(text.Indices(b.GPUs), fmt.Sprintf("any %d", b.Count))),
			Plain.Cell(units.FormatTime(b.Start, now)), Plain.Cell(end), Plain.Cell(again), Plain.Cell(b.Note))
	}
	return t.Write(w, style)
}
