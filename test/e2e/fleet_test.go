package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestFleetJobIsSeenAndSteeredFromAThirdHost(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "history: {every: 1s}")
	owner, host, desk := f.join(1), f.join(2), f.join(1)
	owner.Env = append(owner.Env, "SEED=a b\xff")
	script := `printf '%s|' "$PWD" "$SEED" "$CUDA_VISIBLE_DEVICES" "$GPUWATCH_JOB_ID"; ` + lab.Until("more") + "; seq 100000; " + lab.Until("end") + "; exit 7"
	owner.Run("wait", "--job", owner.Submit("--", "true")) // so that the two hosts number the job differently
	id := fleetJob(owner, "gpu02", script, "--gpus", "2", "--name", "train")
	ref, head := "gpu01:"+id, fmt.Sprintf("%s|a b\xff|0,1|%s|", owner.Dir, id)

	follower := desk.Start(desk.Command("logs", "-f", ref))
	testkit.Eventually(t, "the log begins", func() bool { return follower.Output().Stdout == head })
	fleetAwaitOutput(desk, "queue --fleet", ref, "train", "running", "gpu02")
	fleetAwaitOutput(desk, "leases --fleet", "gpu02", "train")
	fleetAwaitOutput(desk, "status --fleet", "gpu01", "gpu02", "gpu03", "H100")
	fleetAwaitOutput(desk, "why "+ref, "GPUs 0,1 on gpu02")
	fleetAwaitOutput(desk, "report --fleet --by gpu", "gpu01", "gpu02", "gpu03")
	desk.Refused(1, `did you mean "gpu01"`, "cancel", "gpu0l:"+id)

	owner.Write("more", "")
	testkit.Eventually(t, "the log goes on", func() bool { return strings.HasSuffix(follower.Output().Stdout, "\n100000\n") })
	desk.Run("cancel", ref)
	if r := follower.Wait(); r.Code != 0 || !strings.HasPrefix(r.Stdout, head+"1\n") || strings.Count(r.Stdout, "\n") != 100000 {
		t.Errorf("logs -f gave exit %d, %d bytes and %q", r.Code, len(r.Stdout), r.Stderr)
	}
	desk.Refused(1, "cancelled", "wait", "--job", ref)
	if leases := host.Leases(); len(leases) != 0 {
		t.Errorf("the GPUs should be free: %v", leases)
	}
	host.Refused(1, "retry it as "+ref, "retry", "1")

	owner.Write("end", "")
	desk.Run("retry", ref)
	desk.Refused(7, "exit code 7", "wait", "--job", ref)
	if j := owner.Job(id); j.Host != "gpu02" || j.Attempt != 2 || !slices.Equal(j.GPUs, []int{0, 1}) {
		t.Errorf("its owner has it as %+v", j)
	}
	if told := len(owner.Events(event.JobFailed)) + len(host.Events(event.JobFailed)); told != 1 {
		t.Errorf("its failure was told %d times", told)
	}
}

func TestFleetJobGoesWhereItsNeedsAreMet(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	small := f.machine(1)
	small.Driver.Set(0, driver.Total, 16000)
	small.Driver.Set(0, driver.Temp, 90)
	small.Watch()
	hot, cool := f.join(1), f.join(1)
	hot.Driver.Set(0, driver.Temp, 90)
	fleetOccupy(cool, "1", "free")

	roomy, chilly := fleetJob(small, "any", "true", "--memory", "40GiB"), fleetJob(small, "any", "true", "--when", "temp < 80")
	small.Run("wait", "--job", roomy)
	fleetAwaitOutput(hot, "why gpu01:"+chilly, "On gpu01", "On gpu02", "temp < 80 is false", "On gpu03", "job 1")
	cool.Write("free", "")
	small.Run("wait", "--job", chilly)
	if a, b := small.Job(roomy).Host, small.Job(chilly).Host; a != "gpu02" || b != "gpu03" {
		t.Errorf("they ran on %s and %s", a, b)
	}

	small.Refused(1, "no host can run this", "submit", "--host", "any", "--gpus", "2", "--", "true")
	small.Refused(1, `on gpu02, command "no-such-program" not found`, "submit", "--host", "any", "--", "no-such-program")
	small.Refused(1, `the fleet has no host "gpu04"`, "submit", "--host", "gpu04", "--", "true")

	// A job whose folder has gone gets no bid, and holds up no other.
	if err := os.Mkdir(small.Path("work"), 0o755); err != nil {
		t.Fatal(err)
	}
	gate := fleetJob(small, "any", lab.Until("open"))
	submit := small.Command("submit", "--host", "gpu02", "--after", gate, "--", "true")
	submit.Dir = small.Path("work")
	homeless := strings.TrimSpace(small.Start(submit).Wait().Stdout)
	if err := os.Remove(submit.Dir); err != nil {
		t.Fatal(err)
	}
	small.Write("open", "")
	small.Run("wait", "--job", fleetJob(small, "gpu02", "true", "--after", gate))
	fleetAwaitOutput(small, "why "+homeless, "is queued", "On gpu02: its folder is unusable")
	if err := os.Mkdir(submit.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	small.Run("wait", "--job", homeless)
}

func TestFleetJobsTakeTheirPlaceInAHostsOrder(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, host := f.join(1), f.join(1)
	fleetOccupy(host, "1", "free")
	want := []string{"theirs-1", "own-2", "theirs-3", "own-4", "theirs-5"}
	for _, name := range want {
		from := owner
		if strings.HasPrefix(name, "own") {
			from = host
		}
		fleetJob(from, "gpu02", "echo "+name+" >>"+host.Path("ran"))
	}
	// An alert that reserves keeps the host listening, so that the order does not
	// hang on how quickly Redis answers.
	host.Run("alert", "--when", "temp > 1000", "--reserve", "1m")
	fleetAwaitOutput(host, "why 2", "number 2 in line")
	host.Write("free", "")
	if ran := fleetAwaitLines(host, "ran", len(want)); !slices.Equal(ran, want) {
		t.Errorf("they ran as %v", ran)
	}
}

func TestFleetSweepsDependenciesRetriesAndMessages(t *testing.T) {
	t.Parallel()
	slack := slackserver.Start(t)
	f := newFleetLab(t, redisserver.Start(t).URL(), fmt.Sprintf("notifiers: {lab: {type: slack, webhook_url: %q}}", slack.WebhookURL))
	owner, host := f.join(1), f.join(3)

	sweep := fleetJob(owner, "any", "echo {index} >>began; "+lab.Until("go")+"; echo {index} >>ended", "--array", "1-6", "--max-running", "2")
	last := fleetJob(owner, "gpu02", `echo try >>tries; echo "saw $(wc -l <ended)"; exit 3`, "--after", sweep+"-6", "--retries", "2", "--notify", "lab")
	fleetAwaitLines(owner, "began", 2)
	owner.AwaitReason("6", "--max-running 2")
	owner.Run("wait", "--job", fleetJob(owner, "gpu02", "true")) // there is room for more
	if began := strings.Fields(owner.Read("began")); len(began) != 2 {
		t.Errorf("two should run, and these do: %v", began)
	}

	owner.Write("go", "")
	host.Refused(3, "exit code 3", "wait", "--job", "gpu01:"+last)
	slack.Wait(1)
	if tries, messages := owner.Read("tries"), slack.Messages(); tries != "try\ntry\ntry\n" || len(messages) != 1 || !strings.Contains(messages[0].Text, "saw 6") {
		t.Errorf("after the tries %q, the messages are %+v", tries, messages)
	}
}

func TestFleetQuotaCountsEveryHost(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "queue: {max_gpus_per_user: 2}")
	owner, host := f.join(2), f.join(4)
	owner.Refused(1, "max_gpus_per_user is 2", "submit", "--host", "any", "--gpus", "3", "--", "true")
	fleetOccupy(owner, "1", "free")
	fleetJob(owner, "gpu02", "echo {index} >>began; "+lab.Until("end"), "--array", "1-3")
	fleetAwaitLines(owner, "began", 1)
	owner.AwaitReason("3", "quota: ")

	// The other host learns of the owner's own job with the next beat.
	own := host.Submit("--when", "temp > 80", "--", "true")
	host.AwaitReason(own, "holds 2 GPUs")
	if began := owner.Read("began"); began != "1\n" {
		t.Errorf("one should run, and these do: %q", began)
	}
	owner.Write("free", "")
	owner.Write("end", "")
	owner.Run("wait", "--job", "2-4")
}

func TestFleetAlertAndWaitFindFourFreeGPUsOnOneHost(t *testing.T) {
	t.Parallel()
	slack := slackserver.Start(t)
	f := newFleetLab(t, redisserver.Start(t).URL(), fmt.Sprintf("notifiers: {lab: {type: slack, webhook_url: %q}}", slack.WebhookURL))
	desk, big := f.join(2), f.machine(4)
	finishing := big.Outsider(0)
	big.Watch()
	awaitFleetHost(desk, "gpu02", false)

	desk.Run("alert", "--fleet", "--when", "idle", "--gpus", "4")
	desk.Watcher().Kill()
	desk.Watch()
	waiting := desk.Start(desk.Command("wait", "--fleet", "--gpus", "4"))
	desk.Refused(1, "gave up", "wait", "--fleet", "--gpus", "4", "--timeout", "300ms")
	if fired := desk.Events(event.RuleFired); len(fired) != 0 {
		t.Errorf("five GPUs are free, but no four on one host: %v", fired)
	}
	testkit.Eventually(t, "why names the GPU that is in the way", func() bool {
		why := desk.Run("why", "alert-1")
		return strings.Contains(why, "gpu02 GPU 0: false") && strings.Contains(why, "gpu02: it needs 4 GPUs, and has 3")
	})

	finishing.Kill()
	if r := waiting.Wait(); r.Stdout != "gpu02:0,1,2,3\n" {
		t.Errorf("wait gave %+v", r)
	}
	slack.Wait(1)
	if text, left := slack.Messages()[0].Text, desk.Run("alert", "--list"); !strings.Contains(text, "gpu02") || left != "" {
		t.Errorf("the message is %q, and these alerts are left: %q", text, left)
	}
}

func TestFleetWatchersOfOneMachineShareItsNameAndGPUs(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, first := f.join(1), f.join(1)
	second := first.Neighbour()
	f.configure(second, "gpu02", f.keyFile)
	second.Watch()

	// Two at once on the one GPU would fail to make the folder.
	fleetJob(owner, "gpu02", "mkdir alone && sleep 0.05 && rmdir alone", "--array", "1-6")
	owner.Run("wait", "--job", "1-6")
	if hosts := lab.JSON[[]fleetHost](second, "status", "--fleet", "--json"); len(hosts) != 2 {
		t.Errorf("each machine should be listed once: %+v", hosts)
	}
}
