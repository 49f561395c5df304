package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// poolStory has a command after each $, and then what it prints. CALLER is the
// caller's PID, and "redis" is a command to the server.
const poolStory = `$
$ --gpu-count
12
$ --info
GPU total:12 no managed
$ --managed-gpu-count
0
$ --redis-manage-count 13
Can not manage more GPUs than available but you requested 13 out of 12 possible!
exit 255
$ --redis-manage-count 3
3
$ --managed
There is 3 MANAGED GPUs, IDs: 10,11,9
$ --redis-manage-all
Objects already initialized, add force to proceed.
$ --redis-manage-all --force
12
$ --redis-delete
All Redis objects related to GPU management were deleted.
$ --log
$ --redis-manage 2,0,2,40,10,1
4
$ redis lrange GPU_MANAGED 0 -1
[1 10 0 2]
$ redis hmget GPU_INIT TIME GPUMANAGED GPUCOUNT
[TIME 2,0,10,1 12]
$ --managed-gpu-count
4
$ --managed
There is 4 MANAGED GPUs, IDs: 0,1,10,2
$ --active
There are no active GPUs.
$ --get
2
$ redis hmget GPU_GPU2 PID TIME
[CALLER TIME]
$ --idle
There is 3 IDDLE GPUs, IDs: 0,1,10
$ --info
GPU total:12 managed:4 idle:3
$ --active
There is 1 ACTIVE GPUs, IDs: 2
GPU 2 acquired by PID CALLER at TIME
$ --release 2
GPU 2 released.
$ --release 2
GPU 2 is already idle.
$ --release 3
GPU 3 is not managed.
$ redis rpop GPU_IDLE
0
$ --active
There is 1 ACTIVE GPUs, IDs: 0
GPU 0 acquired by unknown process.
$ redis hset GPU_GPU0 PID 99999999
1
$ --redis-purge
$ --log
TIME: Redis initialized, 4 managed GPUs.
TIME: GPU 2 acquired by PID CALLER.
TIME: GPU 2 released by PID CALLER.
TIME: GPU 0 acquired by process with PID 99999999, was released by redis purge as the process with given PID does no longer exist.
$ --active --redis-delete --info --idle
There is 4 IDDLE GPUs, IDs: 0,1,10,2
$ --get --managed-gpu-count
4
$ --ge
10
$ --rel=10
GPU 10 released.
$ --i
exit 2: --i could be any of --idle, --info
$ --info --redis-pre other
GPU total:12 no managed
$ --info --redis-db 1
GPU total:12 no managed
$ --managed-gpu-count --redis-url redis://ADDR/1
0
$ --redis-url redis://:hunter/2@ADDR
exit 2: bad Redis URL: in a name or password, write / as %2F, ? as %3F, @ as %40 and % as %25
$ redis shutdown
$ --idle
Can not connect to Redis server, try to start server first.
exit 255: redis://ADDR: dial tcp ADDR: connect: connection refused
$ --gpu-count
12
`

func TestPoolPrintsTheScriptsLines(t *testing.T) {
	driver.New(t, 12).Use(t)
	server := redisserver.Start(t)
	caller, err := proc.Caller()
	if err != nil {
		t.Fatal(err)
	}
	story := strings.NewReplacer("CALLER", fmt.Sprint(caller.PID), "ADDR", server.Addr()).Replace(poolStory)
	times := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	for _, step := range strings.Split(story, "$")[1:] {
		line, want, _ := strings.Cut(step, "\n")
		if got := times.ReplaceAllString(poolStep(t, server, strings.Fields(line)), "TIME"); got != want {
			t.Errorf("$%s\ngot:\n%swant:\n%s", line, got, want)
		}
	}
}

func poolStep(t *testing.T, server *redisserver.Server, args []string) string {
	if len(args) > 1 && args[0] == "redis" {
		if args[1] == "shutdown" {
			server.Kill()
			return ""
		}
		var words []any
		for _, word := range args[1:] {
			words = append(words, word)
		}
		return fmt.Sprintln(server.Client().Do(t.Context(), words...).Val())
	}

	var out strings.Builder
	cmd := newPoolCommand(&app{})
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"--redis-server", "127.0.0.1", "--redis-port", server.Port()}, args...))
	switch err := cmd.ExecuteContext(t.Context()); {
	case err == nil:
	case strings.HasPrefix(err.Error(), "exit status"):
		fmt.Fprintf(&out, "exit %d\n", exitCode(err))
	default:
		fmt.Fprintf(&out, "exit %d: %v\n", exitCode(err), err)
	}
	return out.String()
}
