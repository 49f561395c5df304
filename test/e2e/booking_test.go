package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func bookingsOf(h *lab.Host) []model.BookingView {
	return lab.JSON[[]model.BookingView](h, "book", "--list", "--json")
}

func TestABookingOutlivesARestartAndRefusesItsRival(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	h.Refused(2, "say when and for how long", "book", "--at", "+1h")
	h.Refused(2, "is not a time", "book", "--at", "soon", "--for", "1h")
	h.Refused(2, "is in the past", "book", "--at", "2020-01-01 10:00", "--for", "1h")
	h.Refused(2, "goes with --weekly", "book", "--at", "+1h", "--for", "1h", "--until", "+9d")
	h.Refused(2, "under a week", "book", "--at", "+1h", "--for", "8d", "--weekly")
	h.Refused(1, "this host has 2", "book", "--gpus", "3", "--at", "+1h", "--for", "1h")
	id := h.Run("book", "--gpus", "2", "--at", "tomorrow 12:00", "--for", "2h", "--weekly", "--until", "+17d", "--note", "class")

	h.Watcher().Kill()
	h.Watch()
	wantWords(t, h.Run("book", "--list"), "any 2", "12:00", "14:00", "weekly until", "class")
	b := bookingsOf(h)[0]
	if len(b.Repeats) != 2 {
		t.Fatalf("it should come three times: %+v", b)
	}
	h.Refused(1, "the nearest time that works", "book", "--at", b.Repeats[1].Start.Format(time.RFC3339), "--for", "1h")
	h.Refused(0, "cancelled: booking "+id, "book", "--cancel", id)
	wantOutput(h, "[]", "book", "--list", "--json")
}

func TestABookingTellsItsOwnerAndIsGivenBackByARule(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 2), mailserver.Start(t, mailserver.Options{})
	h.Configure("%s", mailNotifier(mail))
	h.Watch()
	h.Run("book", "--at", "+0s", "--for", "1h")
	wantWords(t, mail.Wait(1)[0].Text, "booking 1 has begun: it has GPU 1")
	wantWords(t, h.Run("status"), "booked by", "booking 1")
	wantOutput(h, "0", "free")
	wantOutput(h, "1", "acquire", "--ttl", "1h", "--no-wait")
	h.Run("release")

	h.Watcher().Kill()
	h.Configure("rules: [{name: unused, each: lease, when: processes == 0, do: [{reap: {after: 1s}}]}]")
	h.Watch()
	h.AwaitEvent(event.LeaseReaped, "booking 1 gives back GPU 1 by rule unused")
	wantOutput(h, "[]", "book", "--list", "--json")
}

func TestAJobWaitsForItsBegin(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	later := h.Submit("--begin", "+1h", "--", "true")
	h.AwaitJob(h.Submit("--begin", "+1s", "--", "true"), "succeeded")
	h.Run("cancel", later)
	h.Run("retry", later)
	h.AwaitReason(later, "as --begin asks")
	next := h.Submit("--begin", "+1h", "--after", later, "--", "true")
	fleetAwaitOutput(h, "show "+next, "waits for job "+later+", and until", " --begin '")
	h.Run("edit", later, "--begin", "now")
	h.Run("edit", next, "--begin", "")
	h.AwaitJob(next, "succeeded")
}

func TestAPlannedDrainReachesEveryHost(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	first, second := f.join(1), f.join(1)
	first.Refused(2, "do not go together", "drain", "--at", "+1h", "--release-driver")
	wantOutput(first, "gpu01:1\ngpu02:1", "drain", "--at", "+2h", "--for", "1h", "--fleet")
	long := second.Submit("--time", "3h", "--", "true")
	second.AwaitReason(long, "drained from")
	second.AwaitJob(second.Submit("--time", "1h", "--", "true"), "succeeded")
	first.Run("book", "--cancel", "gpu02:1")
	second.AwaitJob(long, "succeeded")

	first.Run("drain", "--fleet", "--reason", "new driver")
	second.AwaitEvent(event.GPUDrained, "drain 2 has begun")
	wantWords(t, second.Run("status"), "new driver")
	first.Run("undrain", "--fleet")
	if slices.ContainsFunc(append(bookingsOf(first), bookingsOf(second)...), func(b model.BookingView) bool { return b.ID == 2 }) {
		t.Error("undrain should end the drains that have begun")
	}
}
