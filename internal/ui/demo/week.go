package demo

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// writeWeek writes the history of a week that leads up to the GPUs' present state.
func (s *source) writeWeek(ctx context.Context, dir string) (err error) {
	today, err := s.Sample(ctx)
	if err != nil {
		return err
	}
	writer, err := history.Open(dir, history.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close(), report.Index(ctx, dir)) }()

	now, random := today.Time, rand.New(rand.NewPCG(7, 7))
	cards := make([]bookings, len(today.GPUs))
	for t := now.Add(-7 * units.Day); t.Before(now) && err == nil; t = t.Add(spacing(now.Sub(t))) {
		past := sampler.Snapshot{Time: t, Host: hostName, Driver: today.Driver, Simulated: true, Spacing: spacing(now.Sub(t))}
		for i, gpu := range today.GPUs {
			processes := []sampler.Process{}
			if r := s.runs[i]; !t.Before(r.started) {
				processes = append(processes, r.at(t, i))
			} else if r, held := cards[i].at(t, random); held {
				processes = append(processes, r.at(t, i))
			}
			past.GPUs = append(past.GPUs, loaded(gpu, processes))
		}
		err = errors.Join(writer.Sample(&past), ctx.Err())
	}
	return err
}

// spacing is as fine as the dashboard's charts are at that age, and no finer.
func spacing(age time.Duration) time.Duration {
	switch {
	case age > units.Day+time.Hour:
		return 20 * time.Minute
	case age > 70*time.Minute:
		return 10 * time.Minute
	}
	return 30 * time.Second
}

// bookings makes up who has one GPU, as time goes by.
type bookings struct {
	run   run
	held  bool
	until time.Time
}

func (b *bookings) at(t time.Time, random *rand.Rand) (run, bool) {
	if t.Before(b.until) {
		return b.run, b.held
	}
	typicalRuns := []run{
		{user: "alice", command: "torchrun", memory: 72000, util: 100},
		{user: "alice", command: "python", memory: 64000, util: 96},
		{user: "bob", command: "python", memory: 58000, util: 88},
		{user: "bob", command: "python", memory: 30000, util: 55},
		{user: "carol", command: "python", memory: 40000, util: 75},
		{user: "carol", command: "jupyter", memory: 44000},
	}
	b.run = typicalRuns[random.IntN(len(typicalRuns))]
	b.run.started, b.run.memory = t, b.run.memory-float64(random.IntN(12000))
	minutes := 30
	if b.held = random.Float64() < demand(t); b.held {
		minutes = 60 + random.IntN(300)
	}
	b.until = t.Add(time.Duration(minutes) * time.Minute)
	return b.run, b.held
}

// demand is the chance that someone takes a free GPU within half an hour.
func demand(t time.Time) float64 {
	switch {
	case t.Hour() < 8 || t.Hour() > 21:
		return 0.02
	case slices.Contains([]time.Weekday{time.Saturday, time.Sunday}, t.Weekday()):
		return 0.08
	}
	return 0.65
}

// loaded returns a card with the readings that a history needs for these processes.
func loaded(card sampler.GPU, processes []sampler.Process) sampler.GPU {
	var memory, util float64
	for _, p := range processes {
		memory, _ = p.Memory.Get()
		util, _ = p.Util.Get()
	}
	total, _ := card.MemoryTotal.Get()
	return sampler.GPU{
		Index: card.Index, UUID: card.UUID, Name: card.Name, Processes: processes, Util: sampler.Known(util),
		MemoryUsed: sampler.Known(memory), MemoryFree: sampler.Known(total - memory), MemoryTotal: card.MemoryTotal,
		Temp: sampler.Known(31 + util/2), Power: sampler.Known(70 + 5.5*util),
	}
}
