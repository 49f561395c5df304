package journal

import (
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
)

// filled returns a Journal with more events than it keeps in memory, and their ids.
// Nobody reads its output.
func filled(t *testing.T) (j *Journal, ids []string) {
	t.Parallel()
	unread, written := make(chan struct{}), make(chan []string, 2*recentEvents)
	j, err := Open(Options{
		Dir: t.TempDir(), Show: func(event.Event) { <-unread }, Log: func(string) { <-unread },
		Written: func(ids []string) { written <- ids },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer close(unread)
		if err := j.Close(); err != nil {
			t.Error(err)
		}
	})
	now := time.Now()
	for i := range recentEvents + pageSize + 10 {
		// Many share a time, and now and then the clock is set back.
		j.Event(event.Event{ID: strconv.Itoa(i), Type: "job.queued", Time: now.Add(time.Duration(i/100%7) * time.Millisecond)})
	}
	for len(ids) < recentEvents+pageSize+10 {
		ids = append(ids, <-written...)
	}
	return j, ids
}

func follow(t *testing.T, j *Journal, cursor int64) (ids []string, missed int) {
	for end := j.feed.end(); cursor < end; {
		news, err := j.Follow(t.Context(), cursor)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range news.Events {
			ids = append(ids, e.ID)
		}
		cursor, missed = news.Cursor, missed+news.Missed
	}
	return ids, missed
}

func TestAFollowerGetsEveryEventOnceFromAnyCursor(t *testing.T) {
	j, all := filled(t)
	for _, cursor := range []int{0, 1, pageSize - 1, pageSize, pageSize + 9, pageSize + 10, len(all) - 1} {
		if ids, missed := follow(t, j, int64(cursor)); !slices.Equal(ids, all[cursor:]) || missed != 0 {
			t.Errorf("from %d on: got %d of %d events, and missed %d", cursor, len(ids), len(all)-cursor, missed)
		}
	}
}

func TestAFollowerIsToldHowManyTheHistoryLacks(t *testing.T) {
	j, all := filled(t)
	if err := os.RemoveAll(j.options.Dir); err != nil {
		t.Fatal(err)
	}
	if ids, missed := follow(t, j, 5); missed == 0 || !slices.Equal(ids, all[5+missed:]) {
		t.Errorf("got %d of %d events, and was told of %d missed", len(ids), len(all)-5, missed)
	}
}

func TestMissingFindsWhatACrashLeftOut(t *testing.T) {
	j, _ := filled(t)
	earlier := time.Now().Add(-time.Hour)
	missing, written := Missing(j.options.Dir, []event.Event{{ID: "7", Time: earlier}, {ID: "lost", Time: earlier}})
	if len(missing) != 1 || missing[0].ID != "lost" || !slices.Equal(written, []string{"7"}) {
		t.Errorf("missing %v, written %v", missing, written)
	}
}
