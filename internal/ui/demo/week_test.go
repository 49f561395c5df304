package demo

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/learn"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// The made-up week depends on the day and the hour. In some, a user's past run touches their present one.
func TestTheWeekGivesARightForecastAtAnyHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for end := time.Now().Add(7 * units.Day); time.Now().Before(end); time.Sleep(14 * time.Hour) {
			now, dir := time.Now(), t.TempDir()
			s := newSource("seed", now)
			if err := s.writeWeek(t.Context(), dir); err != nil {
				t.Fatal(err)
			}
			model, err := learn.History(t.Context(), dir)
			if err != nil {
				t.Fatal(err)
			}
			today, err := s.Sample(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			model.Observe(today)
			busy := model.Outlook(today, now).Forecast(0).Busy
			if len(busy) != len(s.runs) {
				t.Fatalf("%d GPUs are busy, want %d", len(busy), len(s.runs))
			}
			for gpu, r := range s.runs {
				if got := *busy[gpu].Since; !got.Equal(r.started) {
					t.Errorf("%s: the run on GPU %d is %s old, want %s", now.Format("Mon 15:04"), gpu, now.Sub(got), now.Sub(r.started))
				}
			}
			if bobs := busy[freedGPU]; bobs.Likely == nil || !strings.Contains(bobs.Basis, "earlier runs of bob") {
				t.Errorf("%s: the story needs a forecast from bob's own runs: %+v", now.Format("Mon 15:04"), bobs)
			}
		}
	})
}
