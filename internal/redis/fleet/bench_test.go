package fleet

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func newBenchLab(b *testing.B) *lab {
	l := newLab(b, redisserver.Start(b).URL())
	l.beat = defaultBeat
	return l
}

// meter returns a function that reports the costs since, per unit. Unlike the
// watchers, the server counts the commands inside scripts too.
func (l *lab) meter(b *testing.B, watchers ...*watcher) func(units float64, unit string) {
	read := func() (sent, run, bytes float64) {
		for _, w := range watchers {
			sent += float64(w.commands.Load())
		}
		info := redis.NewInfoCmd(b.Context(), "info", "stats")
		_ = l.redis.Process(b.Context(), info)
		l.must(info)
		run, _ = strconv.ParseFloat(info.Item("Stats", "total_commands_processed"), 64)
		bytes, _ = strconv.ParseFloat(info.Item("Stats", "total_net_output_bytes"), 64)
		return sent, run, bytes
	}
	sent0, run0, bytes0 := read()
	return func(units float64, unit string) {
		sent, run, bytes := read()
		b.ReportMetric((sent-sent0)/units, "sent/"+unit)
		b.ReportMetric((run-run0)/units, "run/"+unit)
		b.ReportMetric((bytes-bytes0)/units, "B-read/"+unit)
	}
}

func BenchmarkCall(b *testing.B) {
	l := newBenchLab(b)
	caller, callee := l.join("a"), l.join("b")
	body := string(make([]byte, 2048))
	report := l.meter(b, caller, callee)
	for b.Loop() {
		caller.call("b", "m", body)
	}
	report(float64(b.N), "op")
}

func BenchmarkIdle(b *testing.B) {
	for _, hosts := range []int{10, 100} {
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			l := newBenchLab(b)
			state := make([]byte, 8<<10)
			var all []*watcher
			for i := range hosts {
				w := l.join(fmt.Sprint("gpu", i), func(n *Node) { n.opts.State = func() []byte { return state } })
				w.Listen(true)
				all = append(all, w)
			}
			all[hosts-1].awaitBeats(staleBeats + 2)
			report, began := l.meter(b, all...), time.Now()
			for b.Loop() {
				all[0].awaitBeats(maintenanceBeats)
			}
			report(float64(hosts)*time.Since(began).Seconds(), "host/s")
		})
	}
}
