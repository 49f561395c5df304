package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/sim"
)

const quota = "config queue: {max_gpus_per_user: 100}"

// An idleFleet has hosts of two GPUs that have long been idle. The first, which owns
// the jobs, is drained.
type idleFleet struct {
	*sim.World
	testing.TB
}

func newIdleFleet(t testing.TB, hosts int, setUp ...string) idleFleet {
	f := idleFleet{sim.New(), t}
	for i := range hosts {
		f.do(fmt.Sprintf("host gpu%03d gpus=2 fleet", i))
	}
	f.do(setUp...)
	f.do("drain user=root", "wait 11s")
	return f
}

func (f idleFleet) do(lines ...string) string {
	f.Helper()
	transcript, err := f.Transcribe(strings.Join(lines, "\n"))
	if err != nil {
		f.Fatalf("%v\n\n%s", err, transcript)
	}
	return transcript
}

func (f idleFleet) expect(words string, lines ...string) {
	f.Helper()
	if transcript := f.do(lines...); !strings.Contains(transcript, words) {
		f.Fatalf("%q is missing:\n%s", words, transcript)
	}
}

// traffic returns that of ten seconds at rest, and that of ten with a job in each.
func (f idleFleet) traffic() (rest, jobs sim.Traffic) {
	f.Traffic = sim.Traffic{}
	f.do(fmt.Sprintf("wait %ds", trafficJobs))
	rest, f.Traffic = f.Traffic, sim.Traffic{}
	for id := 1; id <= trafficJobs; id++ {
		f.expect("job.succeeded", "submit host=any", "wait 1s", fmt.Sprint("exit ", id))
	}
	return rest, f.Traffic
}

// trafficJobs spans the longest round, in which every host looks at the offers once.
const trafficJobs = 10

func TestAJobCostsTheSameInALargerFleet(t *testing.T) {
	t.Parallel()
	var messages []int
	for _, hosts := range []int{25, 50} {
		rest, jobs := newIdleFleet(t, hosts, quota).traffic()
		messages = append(messages, jobs.Messages)
		if rest.Messages > 0 || rest.StateReads > 0 || rest.OfferReads > trafficJobs*hosts {
			t.Errorf("%d hosts at rest should only look at the offers once a second: %+v", hosts, rest)
		}
		if jobs.OfferReads-rest.OfferReads > 3*trafficJobs || jobs.StateReads > trafficJobs*hosts {
			t.Errorf("of %d hosts, only the winner should read more offers, and only the owner states: %+v, at rest %+v", hosts, jobs, rest)
		}
	}
	if messages[0] != messages[1] {
		t.Errorf("the jobs took %d messages among 25 hosts, and %d among 50", messages[0], messages[1])
	}
}

func TestALargeFleetKeepsItsPromises(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]func(idleFleet){
		"a named host starts its job at once": func(f idleFleet) {
			f.expect("has started on GPU 0 at gpu007", "submit host=gpu007")
		},
		"a sweep reaches every host within a round": func(f idleFleet) {
			f.expect("job 48 (train) has started", "submit host=any count=48", "wait 1s")
		},
		"an older offer comes before a host's own job": func(f idleFleet) {
			f.expect("at gpu007", "submit host=any gpus=2", "stall 1ms", "gpu007: submit gpus=2")
		},
		"the first request counts what is held elsewhere": func(f idleFleet) {
			f.do("config queue: {max_gpus_per_user: 2}", "gpu001: acquire gpus=2 time=1h", "wait 5s")
			f.expect("quota: alice holds 2 GPUs", "gpu002: acquire time=1h no-wait")
			f.expect("quota: alice holds 2 GPUs", "gpu003: submit", "gpu003: queue")
			f.expect("quota: alice holds 2 GPUs", "submit host=gpu004", "queue")
		},
	} {
		t.Run(name, func(t *testing.T) { story(newIdleFleet(t, 25)) })
	}
}

// BenchmarkIdleFleet counts, and times nothing. A job's figures are beyond those at rest.
func BenchmarkIdleFleet(b *testing.B) {
	for _, hosts := range []int{100, 1000} {
		b.Run(fmt.Sprintf("hosts=%d", hosts), func(b *testing.B) {
			rest, jobs := newIdleFleet(b, hosts, quota).traffic()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(jobs.Messages-rest.Messages)/trafficJobs, "messages/job")
			b.ReportMetric(float64(jobs.OfferReads-rest.OfferReads)/trafficJobs, "offer-reads/job")
			b.ReportMetric(float64(jobs.StateReads-rest.StateReads)/trafficJobs, "state-reads/job")
			b.ReportMetric(float64(rest.OfferReads)/trafficJobs/float64(hosts), "offer-reads/host/s")
			b.ReportMetric(float64(rest.StateReads)/trafficJobs/float64(hosts), "state-reads/host/s")
		})
	}
}
