package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

const (
	heavyName = "heavy"
	// heavySize is more jobs than one commit takes.
	heavySize = 2500
	// After maxHeavySweeps the last one is used again. Each stays in the store, and in a
	// long run they would make every start of a watcher slower than the one before.
	maxHeavySweeps = 12
)

func isHeavy(j lab.Job) bool { return strings.HasPrefix(j.Name, heavyName) }

// heavyUser submits long sweeps that can never start, and cancels and retries them.
func (s *site) heavyUser(ctx context.Context, rng *rand.Rand) {
	var ids []string
	for ctx.Err() == nil {
		if len(s.heavySweeps) < maxHeavySweeps {
			r := s.client.Try("submit", "--name", heavyName, "--array", fmt.Sprintf("1-%d", heavySize), "--when", "util > 100", "--", "true")
			if ids = strings.Fields(r.Stdout); len(ids) == 0 {
				s.cancelHeavy() // it may have been accepted all the same
				pause(ctx, 500*time.Millisecond)
				continue
			}
			s.heavySweeps = append(s.heavySweeps, ids[0])
			s.world.count("load: heavy sweep")
		}
		s.cancelHeavy()
		s.client.Try("retry", ids[0]+"-"+ids[len(ids)-1])
		s.cancelHeavy()
		pause(ctx, upTo(rng, 30*time.Second))
	}
}

// heavyJobs returns them by the first id of their sweep.
func (s *site) heavyJobs(flags ...string) map[string][]lab.Job {
	var jobs []struct {
		lab.Job
		Sweep json.Number
	}
	_ = json.Unmarshal([]byte(s.client.Try(append([]string{"queue", "--json"}, flags...)...).Stdout), &jobs) // none while the watcher is away
	sweeps := map[string][]lab.Job{}
	for _, j := range jobs {
		if isHeavy(j.Job) {
			sweeps[j.Sweep.String()] = append(sweeps[j.Sweep.String()], j.Job)
		}
	}
	return sweeps
}

func (s *site) cancelHeavy() {
	for _, jobs := range s.heavyJobs() {
		s.client.Try("cancel", id(jobs[0])+"-"+id(jobs[len(jobs)-1]))
	}
}

// checkHeavy sees that each sweep was accepted whole or not at all, and can be cancelled.
func (s *site) checkHeavy() {
	s.cancelHeavy()
	sweeps := s.heavyJobs("--all")
	for _, first := range s.heavySweeps {
		if sweeps[first] == nil {
			s.T.Errorf("the sweep from job %s on was accepted, and is gone", first)
		}
	}
	for first, jobs := range sweeps {
		if len(jobs) != heavySize {
			s.T.Errorf("the sweep from job %s on has %d of its %d jobs", first, len(jobs), heavySize)
		}
		if i := slices.IndexFunc(jobs, func(j lab.Job) bool { return j.State != "cancelled" || j.Attempt > 0 }); i >= 0 {
			s.T.Errorf("a job that waited until it was cancelled is %+v", jobs[i])
		}
	}
}
