package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

// defaultWeeks is how often --weekly books without --until: about a term.
const defaultWeeks = 12

type bookFlags struct {
	model.BookRequest
	at, until            time.Time
	length               time.Duration
	weekly, list, asJSON bool
	cancel               string
}

func newBookCommand(a *app) *cobra.Command {
	var f bookFlags
	cmd := &cobra.Command{
		Use:   "book",
		Short: "Book GPUs for a later time, such as a class",
		Long: `Book GPUs for you and for --users, and print the booking's id. During the booking,
you can run as many jobs on them as you like. Before it begins, other people's jobs
start on them only if they will end in time. Only --preemptible jobs are stopped
for a booking.

TIME is 14:00, 'thu 14:00', 'tomorrow 9:00', '2027-01-14 14:00' or +2h.`,
		Example: `  gpuwatch book --gpus 2 --at 'tomorrow 9:00' --for 8h
  gpuwatch book --gpus 4 --at 'thu 14:00' --for 2h --weekly --users alice,bob
  gpuwatch book --list
  gpuwatch book --cancel 3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case f.list:
				return listBookings(cmd, f.asJSON)
			case f.cancel != "":
				return cancelBooking(cmd, f.cancel)
			}
			return f.book(a, cmd)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.GPUs = 1
	flags.Var((*gpuCountFlag)(&f.GPUs), "gpus", "how many GPUs; they are picked when it begins")
	flags.Var((*indicesFlag)(&f.GPUIDs), "gpu-ids", "exactly these GPUs")
	flags.Var((*timeFlag)(&f.at), "at", "when it begins")
	flags.Var((*durationFlag)(&f.length), "for", "how long it lasts")
	flags.BoolVar(&f.weekly, "weekly", false, fmt.Sprintf("again each week at the same hour, until --until or %d times", defaultWeeks))
	flags.Var((*timeFlag)(&f.until), "until", "with --weekly: the last time at which it may begin")
	flags.StringSliceVar(&f.Users, "users", nil, "who else may use it: `A,B`")
	flags.StringVar(&f.Note, "note", "", "tell others what it is for: `TEXT`")
	flags.BoolVar(&f.list, "list", false, "list this host's bookings")
	flags.BoolVar(&f.asJSON, "json", false, "with --list: print JSON")
	flags.Var((*textFlag)(&f.cancel), "cancel", "remove the booking with this `ID`, or HOST:ID")
	exclusiveFlags(cmd, "at", "list", "cancel")
	exclusiveFlags(cmd, "gpus", "gpu-ids")
	return cmd
}

func (f *bookFlags) book(a *app, cmd *cobra.Command) error {
	starts, err := f.starts()
	if err != nil {
		return err
	}
	for _, start := range starts {
		f.Times = append(f.Times, model.Span{Start: start, End: start.Add(f.length)})
	}
	if len(f.GPUIDs) > 0 {
		f.GPUs = len(f.GPUIDs)
	}
	if err := f.Check(); err != nil {
		return err
	}
	booked, err := callOrStart(a, cmd, api.Book, f.BookRequest)
	if err != nil {
		return err
	}
	noteTime(cmd, "at", f.at)
	noteLines(cmd, "", booked.Lines)
	_, err = fmt.Fprintln(cmd.OutOrStdout(), booked.ID)
	return err
}

func (f *bookFlags) starts() ([]time.Time, error) {
	switch {
	case f.at.IsZero() || f.length == 0:
		return nil, errors.New("say when and for how long, as in `gpuwatch book --at 'thu 14:00' --for 2h`, or give --list or --cancel")
	case !f.weekly && !f.until.IsZero():
		return nil, errors.New("--until goes with --weekly; --for says how long a booking lasts")
	case !f.weekly:
		return []time.Time{f.at}, nil
	case f.until.IsZero():
		f.until = f.at.AddDate(0, 0, 7*defaultWeeks-1)
	case f.until.Before(f.at):
		return nil, fmt.Errorf("--until is %s, which is before --at; give a date, such as '%s'",
			units.FormatTime(f.until, time.Now()), f.at.AddDate(0, 1, 0).Format("2006-01-02 15:04"))
	case f.until.After(f.at.AddDate(0, 0, 7*model.MaxBookingTimes-1)):
		return nil, fmt.Errorf("--until: a booking can repeat at most %d times; give an earlier date", model.MaxBookingTimes)
	}
	starts, err := units.Weekly(f.at, f.until)
	if err != nil {
		return nil, fmt.Errorf("--weekly: %w", err)
	}
	return starts, nil
}

func cancelBooking(cmd *cobra.Command, typed string) error {
	host, number, ok := strings.Cut(typed, ":")
	if !ok {
		host, number = "", typed
	}
	id, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return errors.New("--cancel needs an id; `gpuwatch book --list` shows the ids")
	}
	if _, err = api.CancelBooking.Call(cmd.Context(), client().On(host), id); err == nil {
		note(cmd, "cancelled: booking %s", typed)
	}
	return err
}

func listBookings(cmd *cobra.Command, asJSON bool) error {
	bookings, err := api.Bookings.Call(cmd.Context(), client(), api.None{})
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd, bookings)
	case len(bookings) == 0:
		note(cmd, "nothing is booked")
		return nil
	}
	return terminal.Bookings(cmd.OutOrStdout(), bookings, time.Now(), style(cmd))
}
