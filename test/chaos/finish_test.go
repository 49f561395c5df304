package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// finish lets the watchers finish their work after the faults, and gathers the evidence.
// The checks report what they never finish.
func (w *world) finish() *evidence {
	w.holders.Wait()
	e := &evidence{orders: w.orders, jobs: map[jobKey]lab.Job{}}
	for _, s := range w.sites {
		s.mustRun()
		s.Run("stop") // the next watcher tries its messages at once
		s.watcher.Load().Wait()
		s.start()
	}
	waitUntil(func() bool {
		busy := false
		for _, s := range w.sites {
			jobs, ok := s.queue()
			busy = !ok || s.resume(jobs) > 0 || len(s.Leases()) > 0 || busy
		}
		return !busy
	})
	for _, s := range w.sites {
		e.leases = append(e.leases, s.Leases()...)
		s.checkHeavy()
		for _, j := range slices.DeleteFunc(s.Jobs(), isHeavy) {
			e.jobs[jobKey{s.index, j.ID}] = j
		}
	}
	w.searchRedis()
	waitUntil(func() bool {
		e.index(w.record.entries(), w.mail.Mails())
		return len(e.notified()) == 0
	})
	if *keep && len(e.violations()) > 0 {
		w.save()
	}
	return e
}

func waitUntil(done func() bool) {
	for deadline := time.Now().Add(testkit.Timeout); !done() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}

// save keeps what it takes to find the cause of a violation.
func (w *world) save() {
	dir, err := os.MkdirTemp("", "chaos-")
	if err != nil {
		w.t.Fatal(err)
	}
	files := map[string]string{"record.jsonl": w.sites[0].Read("record")}
	for _, s := range w.sites {
		files[fmt.Sprintf("watcher-%d.log", s.index)] = s.Read("watcher.log")
		files[fmt.Sprintf("events-%d.jsonl", s.index)] = s.Run("events", "--json")
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			w.t.Error(err)
		}
	}
	w.t.Logf("the record, the logs and the events are in %s", dir)
}

// summary says what a run really did.
func (w *world) summary(e *evidence) string {
	counts := maps.Clone(w.counts)
	for _, j := range e.jobs {
		counts["jobs "+j.State]++
	}
	for _, line := range e.entries {
		switch {
		case line.What == started && e.orders[line.Order].holds:
			counts["starts by run and acquire"]++
		case line.What == started:
			counts["starts of jobs"]++
		case line.What == hooked:
			counts["told by webhook"]++
		}
	}
	counts["told by mail"] = len(w.mail.Mails())
	var table strings.Builder
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&table, "%6d  %s\n", counts[what], what)
	}
	return table.String()
}
