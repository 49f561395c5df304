package sim_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuwatch/gpuwatch/internal/core/sim"
)

var (
	steps = flag.Int("steps", 10_000, "run at least this many steps of cores")
	seed  = flag.Int("seed", 1, "the first seed")
)

// Three hosts are a fleet, and a fourth watcher shares the first one's GPUs, of which one is split.
const setUp = `host a gpus=3 fleet
host b gpus=3 fleet
host c gpus=1 fleet
host d machine=a
config queue: {max_gpus_per_user: 2, grace: 5s}
rule {name: idle, each: process, when: util < 5 and command == "notebook", for: 2s, do: [{notify: mail}, {reap: {after: 1s, kill: true}}]}
gpu 2 split=1g.10gb,3g.40gb
`

// A template is a command, in which each word is one of those between its bars. A dash is none.
// A semicolon begins another command, which comes in the midst of what the first has begun.
var templates = []string{
	"submit user=alice|user=bob -|-|host=any|host=any|host=b -|-|count=3 -|retries=1 -|notify -|-|-|stubborn -|-|-|time=3s",
	"submit user=alice|user=bob host=any -|count=4|gpus=0 -|notify",
	"submit user=alice|user=bob share memory=8000 -|count=2 -|host=any",
	"submit gpus=1|gpus=2 after=1|after=2|after=1-3|-",
	"exit 1|2|3|4|5|6|7|8 -|-|code=1",
	"submit user=alice|user=bob preemptible -|count=3|gpus=2 -|host=any|host=b -|grace=1s",
	"submit after-any=1|after-any=1-3 -|after=2",
	"exit 1|2|3|4",
	"exit 1|2|3|4 ; step 1|2|3 ; submit count=2",
	"submit host=b -|gpus=0 ; step 8|10|12|14|16|18|20|24|28|32 ; restart",
	"submit user=alice|user=bob mig=any|mig=1g.10gb -|count=3 -|host=any -|-|preemptible",
	"gpu 2 split=1g.10gb,3g.40gb|split=1g.10gb,1g.10gb,1g.10gb",
	"cancel|cancel|retry|pause|resume 1|2|3|4|1-6 user=root -|-|force",
	"acquire user=alice|user=bob time=2s|time=20s -|-|gpus=2|gpus=2|mig=any no-wait|timeout=5s",
	"run python -|stubborn -|time=3s",
	"release|renew user=alice|user=bob ttl=4s -|all|gpu-ids=0",
	"alert user=root when=idle reserve=5s",
	"book user=bob|user=carol at=+0s|at=+2s|at=+6s for=3s|for=20s -|-|gpus=2|gpu-ids=0 -|users=alice",
	"book user=root drain at=+1s|at=+5s for=4s -|gpu-ids=0",
	"cancel-booking 1|2 user=root",
	"process notebook gpu-ids=0 idle -|stubborn",
	"exit python|notebook",
	"kill-supervisor 1|2|3|hold",
	"crash after=1|after=2|after=3|after=4|after=6|after=9|after=14",
	"restart|restart|start|start|stop|reboot",
	"disk|folders|driver|mail down|up|up",
	"redis lossy|lossy|down|empty|up",
	"gpu 0 lost|ok",
	"step 1|2|3|5|8|13|21",
	"wait 10ms|1s|3s",
	"wait 1s|4s",
	"stall 100ms|5s",
}

var command = rapid.Custom(func(t *rapid.T) string {
	line := []string{rapid.SampledFrom([]string{"a:", "a:", "b:", "b:", "c:", "d:"}).Draw(t, "watcher")}
	template := rapid.SampledFrom(templates).Draw(t, "template")
	if strings.HasPrefix(template, "submit") && line[0] == "d:" { // it is in no fleet
		template = strings.NewReplacer("host=any", "-", "host=b", "-").Replace(template)
	}
	if strings.HasPrefix(template, "gpu 2") { // only the first machine has one
		line[0] = "a:"
	}
	for _, choices := range strings.Fields(template + " -|&") {
		switch word := rapid.SampledFrom(strings.Split(choices, "|")).Draw(t, "word"); word {
		case "-":
		case ";":
			line = append(line, "&\n"+line[0])
		default:
			line = append(line, word)
		}
	}
	return strings.Join(line, " ")
})

// A failure shrinks to a short transcript, which can be saved in ../testdata.
func TestThePromisesHoldThroughFaults(t *testing.T) {
	done := 0
	// A round's checks take seeds that follow its own, so those of rounds are far apart.
	for round := *seed << 32; done < *steps && !t.Failed(); round += 1000 {
		for name, value := range map[string]int{"rapid.seed": round, "rapid.checks": 10, "rapid.nofailfile": 1} {
			if err := flag.Set(name, fmt.Sprint(value)); err != nil {
				t.Fatal(err)
			}
		}
		rapid.Check(t, func(t *rapid.T) {
			script := fmt.Sprintf("%sshuffle %d\nredis %s\n%s\nheal\n", setUp, rapid.Uint16().Draw(t, "order"),
				rapid.SampledFrom([]string{"up", "lossy"}).Draw(t, "redis"),
				strings.Join(drawCommands(t), "\n"))
			w := sim.New()
			if transcript, err := w.Transcribe(script); err != nil {
				t.Fatalf("%v\n\n%s", err, transcript)
			}
			done += w.Steps
		})
	}
	t.Logf("%d steps", done)
}

// drawCommands draws some tens of commands, in parts that can each shrink to nothing.
func drawCommands(t *rapid.T) (lines []string) {
	for range 12 {
		lines = append(lines, rapid.SliceOf(command).Draw(t, "commands")...)
	}
	return lines
}
