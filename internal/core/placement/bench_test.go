package placement_test

import (
	"fmt"
	"testing"
	"time"
)

// benchmarkQueues runs body on 8 GPUs, of which one is free, with queues that are
// sweeps and queues in which no two needs are alike.
func benchmarkQueues(b *testing.B, body func(*testing.B, *lab)) {
	for _, waiting := range []int{1_000, 10_000, 100_000} {
		for _, lines := range []int{len(users), waiting} {
			b.Run(fmt.Sprintf("waiting=%d/lines=%d", waiting, lines), func(b *testing.B) {
				l := newLab(8)
				for i := range waiting + 8 {
					l.submit(users[i%len(users)], need{GPUs: 1, Time: time.Duration(i%lines) * time.Second}, 1)
				}
				l.end(l.start()[0].ID)
				b.ReportAllocs()
				body(b, l)
			})
		}
	}
}

func BenchmarkHandOver(b *testing.B) {
	benchmarkQueues(b, func(b *testing.B, l *lab) {
		for b.Loop() {
			id := l.queue.Plan(l.Host)[0].ID
			l.queue.Remove(id)
			l.queue.Add(new(l.requests[id]))
		}
	})
}

func BenchmarkExplain(b *testing.B) {
	benchmarkQueues(b, func(b *testing.B, l *lab) {
		for b.Loop() {
			x := l.queue.Explain(l.Host)
			for id := range l.requests {
				x.Reason(id)
			}
		}
	})
}
