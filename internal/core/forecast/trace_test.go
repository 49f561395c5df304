package forecast_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A traceJob is an outsider with a GPU of its own.
type traceJob struct {
	user          string
	start, length time.Duration
}

// A score is how forecasts compared with the time that was really left.
type score struct {
	// inside is the share within the range. The others are medians of ratios.
	inside, width, miss, missOfAsLongAgain float64
	cases                                  int
}

// replay shows a trace to a model in time order, and at a steady pace asks about all jobs that run.
func replay(jobs []traceJob, every time.Duration) score {
	var moments []time.Duration
	for _, j := range jobs {
		moments = append(moments, j.start, j.start+j.length-1, j.start+j.length)
	}
	for at := time.Duration(0); at < jobs[len(jobs)-1].start; at += every {
		moments = append(moments, at)
	}
	slices.Sort(moments)
	var (
		m                     forecast.Model
		inside                float64
		widths, misses, plain []float64
	)
	for _, at := range slices.Compact(moments) {
		s := &sampler.Snapshot{Time: epoch.Add(at), Spacing: every}
		for i, j := range jobs {
			if j.start <= at && at < j.start+j.length {
				s.GPUs = append(s.GPUs, gpu(i, process(i+1, j.user)))
			}
		}
		if m.Observe(s); at%every != 0 {
			continue
		}
		for _, row := range m.Outlook(s, s.Time).Busy() {
			if row.Late == nil {
				continue
			}
			age := at - jobs[row.GPU].start
			truth := jobs[row.GPU].length - age
			early, likely, late := row.Early.Sub(s.Time), row.Likely.Sub(s.Time), row.Late.Sub(s.Time)
			if early <= truth && truth <= late {
				inside++
			}
			widths, misses, plain = append(widths, ratio(late, early)), append(misses, ratio(likely, truth)), append(plain, ratio(age, truth))
		}
	}
	return score{inside / float64(len(widths)), median(widths), median(misses), median(plain), len(widths)}
}

func ratio(a, b time.Duration) float64 {
	return float64(max(a, b, time.Second)) / float64(max(min(a, b), time.Second))
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

// generate makes the jobs of users whose usual lengths lie around a typical one.
func generate(typical time.Duration, spread, crashes float64) (jobs []traceJob) {
	random := rand.New(rand.NewPCG(3, 4))
	var start time.Duration
	for range 600 {
		user := random.IntN(6)
		length := float64(typical) * math.Exp(float64(user-3)/2+spread*random.NormFloat64())
		if random.Float64() < crashes {
			length = float64(time.Minute) * math.Exp(random.NormFloat64())
		}
		start += time.Duration(random.ExpFloat64() * float64(typical) / 2)
		jobs = append(jobs, traceJob{fmt.Sprint("user", user), start, time.Duration(length) + time.Second})
	}
	return jobs
}

func TestForecastsHoldInLabsOfEveryPace(t *testing.T) {
	for name, jobs := range map[string][]traceJob{
		"minutes":           generate(5*time.Minute, 1, 0),
		"hours":             generate(4*time.Hour, 0.7, 0),
		"hours and crashes": generate(4*time.Hour, 0.5, 0.3),
		"days":              generate(48*time.Hour, 0.3, 0),
	} {
		got := replay(jobs, (jobs[len(jobs)-1].start / 300).Round(time.Second))
		t.Logf("%s: %+v", name, got)
		if got.inside < 0.7 || got.inside > 0.9 || got.width > 50 || got.miss >= got.missOfAsLongAgain || got.cases < 300 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
