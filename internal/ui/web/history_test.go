package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

func writeHistory(t *testing.T, write func(*history.Writer) error) (dir string) {
	t.Helper()
	dir = t.TempDir()
	w, err := history.Open(dir, history.Options{})
	if err == nil {
		err = errors.Join(write(w), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestChartsAndTheMapLeaveUnrecordedTimeUnknown(t *testing.T) {
	monday := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.Local)
	dir := writeHistory(t, func(w *history.Writer) (err error) {
		// alice works for 15 minutes, the GPU is free for 5, and then the watcher is off.
		for minute := range 20 {
			gpu := sampler.GPU{Index: 3, Util: sampler.Known(0), MemoryUsed: sampler.Known(0), Processes: []sampler.Process{}}
			if minute < 15 {
				gpu.Util, gpu.MemoryUsed = sampler.Known(80), sampler.Known(1000)
				gpu.Processes = []sampler.Process{{PID: 1, User: "alice", Kind: sampler.Compute}}
			}
			at := monday.Add(time.Duration(minute) * time.Minute)
			err = errors.Join(err, w.Sample(&sampler.Snapshot{Time: at, Spacing: time.Minute, GPUs: []sampler.GPU{gpu}}))
		}
		return err
	})
	c := &chart{Start: monday.Add(-10 * time.Minute), Step: 10 * time.Minute, Points: 4, GPUs: map[int]*series{}}
	err := c.addSamples(dir)
	if got, _ := json.Marshal(c.GPUs); err != nil || string(got) != `{"3":{"util":[null,80,40,null],"memory":[null,1000,500,null]}}` {
		t.Errorf("from samples: %s, %v", got, err)
	}
	c = &chart{Start: monday.Add(-time.Hour), Step: time.Hour, Points: 3, GPUs: map[int]*series{}}
	err = c.addHours(dir)
	if got, _ := json.Marshal(c.GPUs); err != nil || string(got) != `{"3":{"util":[null,60,null],"memory":[null,750,null]}}` {
		t.Errorf("from hours: %s, %v", got, err)
	}
	u, err := readUsage(dir, monday.Add(time.Hour))
	want := []sampler.Reading{{}, sampler.Known(0.25), {}}
	if err != nil || !slices.Equal(u.Free[time.Monday][8:11], want) || !slices.Equal(u.Users, []userHours{{Name: "alice", Held: 0.25}}) {
		t.Errorf("Monday is %v, and the users are %v: %v", u.Free[time.Monday], u.Users, err)
	}
}

func TestTheFeedBeginsWithTheLatestEventsOfSeveralFiles(t *testing.T) {
	const written = 2 * maxEvents
	f := feed{dir: writeHistory(t, func(w *history.Writer) (err error) {
		for age := written; age > 0; age-- {
			err = errors.Join(err, w.Event(event.Event{Type: event.RuleFired, ID: strconv.Itoa(age), Time: time.Now().Add(-time.Duration(age) * time.Hour)}))
		}
		return err
	})}
	f.readHistory()
	notices := withNewer(f.notices, event.Event{ID: "1"}, event.Event{ID: "0"})
	if len(notices) != maxEvents {
		t.Fatalf("got %d events", len(notices))
	}
	for age, n := range notices {
		if n.ID != strconv.Itoa(age) {
			t.Errorf("event %s is in place %d", n.ID, age)
		}
	}
}

func TestVisitorsShareAnAnswerButNoFailure(t *testing.T) {
	loads := 0
	handler := cached(time.Hour, func(context.Context) (int, error) {
		if loads++; loads == 1 {
			return 0, errors.New("not yet")
		}
		return loads, nil
	})
	for _, want := range []string{"not yet\n", "2", "2"} {
		out := httptest.NewRecorder()
		if handler(out, httptest.NewRequest(http.MethodGet, "/", nil)); out.Body.String() != want {
			t.Errorf("got %q, want %q", out.Body, want)
		}
	}
}
