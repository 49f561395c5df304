package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestSlackShowsTheHostToAnyMember(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 2, "")
	me := slackUser(h)
	me.AwaitJob(me.Submit("--name", "<!channel>", "--", "sh", "-c", lab.Until("private-argument")), "running")
	me.Submit("--gpus", "2", "--name", "big", "--", "true")

	wantPrivate(t, s.Command(slackStranger, ""), "gpu01: 1 of 2 GPUs free", "H100", "GPU 0: "+slackAccount()+" (job 1)", "GPU 1: free")
	wantPrivate(t, s.Command(slackStranger, "Free"), "gpu01: GPU 1 is free")
	queue := wantPrivate(t, s.Command(slackOwner, "queue"), "Running\n1 &lt;!channel&gt;", "GPU 0 on gpu01", "Waiting\n2 big", "needs 2 GPUs")
	if strings.Contains(queue, "private-argument") {
		t.Error("a job's command was sent to Slack")
	}
	wantPrivate(t, s.Command(slackStranger, "why 2"), "Job 2 (big)", "is queued", "GPU 0:")
	wantPrivate(t, s.Command(slackStranger, "forecast"), "gpu01\nGPU 0: "+slackAccount(), "basis:")
	wantPrivate(t, s.Command(slackStranger, "forecast 2"), "gpu01\n2 GPUs: ")
	wantPrivate(t, s.Command(slackStranger, "help"), "/gpu reserve", "YOUR_LOGIN: {slack: U0STRANGER}")
	wantPrivate(t, s.Command(slackStranger, "qeue"), `did you mean "queue"`)
	wantPrivate(t, s.Command(slackStranger, "why"), "/gpu why JOB")
	wantPrivate(t, s.Command(slackOwner, "alert 3"), "no host has 3 GPUs")
	wantPrivate(t, s.Command(slackOwner, "reserve two"), `"two" is not a number of GPUs`)
	wantPrivate(t, s.Command(slackOwner, "reserve 1 soon"), `"soon" is not a length of time`)
	wantPrivate(t, s.Command(slackOwner, "cancel 1;true"), "is not a job")
}

func TestSlackActsAsTheMembersOwnAccount(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 2, "")
	me := slackUser(h)
	foreigner := s.Command(slackserver.Member{ID: slackOwner.ID, Team: "T0OTHER"}, "reserve 1")
	wantPrivate(t, s.Command(slackStranger, "reserve 1"), "can only look", "{slack: U0STRANGER}")
	wantPrivate(t, s.Command(slackRoot, "reserve 1"), "nobody can act as root")
	if len(h.Leases()) > 0 || len(foreigner.Answers()) > 0 {
		t.Fatalf("there are the leases %v, and another workspace was told %v", h.Leases(), foreigner.Answers())
	}

	wantPrivate(t, s.Command(slackOwner, "reserve 2 30m"), "GPUs 0,1 on gpu01 are yours until")
	if l := h.Leases(); len(l) != 1 || string(l[0].User) != slackAccount() || l[0].Expires.Sub(l[0].Since).Round(time.Minute) != 30*time.Minute {
		t.Fatalf("the leases are %+v", l)
	}
	wantPrivate(t, s.Command(slackOther, "reserve 1"), "Nothing was reserved")
	wantPrivate(t, s.Command(slackOther, "release"), "You have no reserved GPU")
	wantPrivate(t, s.Command(slackOwner, "release"), "You have released GPUs 0,1 on gpu01")

	// A job gets what its user has reserved.
	wantPrivate(t, s.Command(slackOwner, "reserve 2"), "yours until")
	job := me.Submit("--gpus", "2", "--", "sh", "-c", lab.Until("end"))
	me.AwaitJob(job, "running")
	wantPrivate(t, s.Command(slackOther, "cancel "+job), slackAccount())
	wantPrivate(t, s.Command(slackOwner, "alert 2"), "when 2 GPUs are free")
	if state := me.Job(job).State; state != "running" || len(s.Messages()) > 0 {
		t.Fatalf("the job is %s, and the messages are %v", state, s.Messages())
	}
	wantPrivate(t, s.Command(slackOwner, "cancel "+job), "You have cancelled job "+job)
	if p := s.Post(1); p.Channel != slackOwner.ID || len(p.Buttons) != 1 {
		t.Errorf("the alert is %+v", p)
	}
	me.AwaitJob(job, "cancelled")
	wantPrivate(t, s.Command(slackOwner, "retry "+job), "You have queued job "+job+" again")
	me.AwaitJob(job, "running")
}

func TestSlackLimitsEachMemberAndDropsRepeats(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 1, "")
	reserve := s.Command(slackOwner, "reserve 1")
	wantPrivate(t, reserve, "yours")
	wantPrivate(t, s.Command(slackOwner, "release"), "released")
	s.Refresh()
	reserve.Repeat()

	for i := 0; ; i++ {
		if strings.Contains(s.Command(slackStranger, "help").Answer().Text, "too many requests") {
			if i < 10 {
				t.Errorf("request %d was refused", i+1)
			}
			break
		} else if i > 100 {
			t.Fatal("there is no limit")
		}
	}
	wantPrivate(t, s.Command(slackOwner, "free"), "GPU 0 is free")
	if len(reserve.Answers()) != 1 || len(h.Leases()) > 0 {
		t.Errorf("the repeat led to %v and %v", reserve.Answers(), h.Leases())
	}
}

func TestSlackIsReachedAgainAfterEveryKindOfOutage(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 1, "")
	s.Fail(http.StatusTooManyRequests, 1)
	before := s.Requests()
	limited := s.Command(slackOwner, "free")
	testkit.Eventually(t, "the answer is refused", func() bool { return s.Requests() > before })
	s.Fail(0, 0)
	wantPrivate(t, limited, "is free")

	for range 4 {
		s.Drop()
		s.AwaitConnections(1)
	}
	if _, opened := s.Connections(); opened[4].Sub(opened[3]) < time.Second {
		t.Errorf("it does not back off: %v", opened)
	}

	s.Stop()
	h.Run("wait", "--job", h.Submit("--", "true"))
	testkit.Eventually(t, "the outage is logged", func() bool { return strings.Contains(h.Log(), "not connected") })
	s.Restart()
	wantPrivate(t, s.Command(slackOwner, "free"), "is free")
	if log := h.Log(); strings.Contains(log, slackserver.Token) || strings.Contains(log, slackserver.AppToken) || strings.Contains(log, "ticket") {
		t.Errorf("the log has a secret:\n%s", log)
	}
}

func TestSlackFollowsTheConfig(t *testing.T) {
	t.Parallel()
	h, s := lab.New(t, 1), slackserver.Start(t)
	withoutApp := strings.Replace(slackConfig(s), "app_token: "+slackserver.AppToken+", ", "", 1)
	h.Configure("%srules: [{name: free, when: idle, do: [notify: lab]}]", withoutApp)
	h.Watch()
	if p := s.Post(1); len(p.Buttons) > 0 {
		t.Errorf("nobody would answer the buttons %q", p.Buttons)
	}
	h.Configure("%s", strings.Replace(slackConfig(s), slackserver.AppToken, "xapp-wrong", 1))
	testkit.Eventually(t, "the refusal is logged", func() bool { return strings.Contains(h.Log(), "invalid_auth") })
	h.Configure("%s", slackConfig(s))
	wantPrivate(t, s.Command(slackOwner, "help"), "You act as "+slackAccount())

	h.Configure("%s", strings.Replace(slackConfig(s), slackOwner.ID, slackStranger.ID, 1))
	testkit.Eventually(t, "the third edit is read", func() bool { return len(h.Events("config.reloaded")) == 3 })
	wantPrivate(t, s.Command(slackOwner, "release"), "can only look")
	if _, opened := s.Connections(); len(opened) != 1 {
		t.Errorf("it has connected %d times", len(opened))
	}
	h.Configure("%s", withoutApp)
	s.AwaitConnections(0)
}

func TestSlackAnswersForAWholeFleetOverOneConnection(t *testing.T) {
	t.Parallel()
	s := slackserver.Start(t)
	f := newFleetLab(t, redisserver.Start(t).URL(), slackConfig(s)+"rules: [{name: free, when: idle, min_gpus: 2, once: true, do: [notify: lab]}]")
	first, second := f.join(1), f.join(2)
	testkit.Eventually(t, "the second leaves Slack to the first", func() bool { return strings.Contains(second.Log(), "another watcher of the fleet answers") })
	s.AwaitConnections(1)
	wantPrivate(t, s.Command(slackStranger, "status"), "gpu01: 1 of 1 GPU free", "gpu02: 2 of 2 GPUs free")

	wantPrivate(t, s.Command(slackStranger, "forecast"), "gpu01\nNo GPU is busy", "gpu02\nNo GPU is busy")
	wantUpdated(t, s, s.Press(slackOwner, s.Post(1), "Reserve"), 1, "reserved GPUs 0,1 on gpu02")
	if l := second.Leases(); len(l) != 1 || string(l[0].User) != slackAccount() {
		t.Fatalf("the leases of gpu02 are %+v", l)
	}
	wantPrivate(t, s.Command(slackOwner, "release"), "released GPUs 0,1 on gpu02")

	var job string
	for _, h := range []*lab.Host{first, second} {
		for job = ""; job != "3"; { // so that both have the number
			job = slackUser(h).Submit("--gpus", "0", "--", "sh", "-c", lab.Until("end"))
		}
		h.AwaitJob(job, "running")
	}
	wantPrivate(t, s.Command(slackStranger, "queue"), "gpu01:3", "gpu02:3")
	wantPrivate(t, s.Command(slackOwner, "cancel 3"), "write gpu01:3 or gpu02:3")
	wantPrivate(t, s.Command(slackOwner, "cancel gpu02:3"), "cancelled job gpu02:3")
	second.AwaitJob("3", "cancelled")

	first.Run("stop")
	testkit.Eventually(t, "the second takes over", func() bool { return strings.Contains(second.Log(), "): connected") })
	wantPrivate(t, s.Command(slackOwner, "reserve 2"), "GPUs 0,1 on gpu02 are yours")
}

func TestSlackManifestAndDoctor(t *testing.T) {
	t.Parallel()
	h, s := lab.New(t, 1), slackserver.Start(t)
	var manifest struct {
		OAuth struct{ Scopes struct{ Bot []string } } `json:"oauth_config"`
	}
	if err := json.Unmarshal([]byte(h.Run("init", "--slack-manifest")), &manifest); err != nil {
		t.Fatal(err)
	}
	h.Refused(2, "do not go together", "init", "--slack-manifest", "--email", "alice@example.org")
	examine := func() (found string) {
		var rows []struct{ Name, Status, Detail, Fix string }
		out := h.Try("doctor", "--json").Stdout
		if err := json.Unmarshal([]byte(out), &rows); err != nil || strings.Contains(out, "-test-") {
			t.Fatalf("doctor printed %s: %v", out, err)
		}
		for _, r := range rows {
			if r.Name == "slack" {
				found += fmt.Sprintln(r.Status, r.Detail, r.Fix)
			}
		}
		return found
	}
	h.Configure("%s", slackConfig(s))
	s.SetScopes(manifest.OAuth.Scopes.Bot...)
	wantSlackText(t, examine(), "ok notifier lab: token is that of gpuwatch in the workspace Lab", "ok notifier lab: app_token")
	s.SetScopes("chat:write")
	h.Configure("%s", strings.Replace(slackConfig(s), slackserver.AppToken, slackserver.Token, 1))
	wantSlackText(t, examine(), "fail notifier lab: token lacks the scope commands", "fail notifier lab: Slack refuses app_token", "connections:write")
	s.Stop()
	wantSlackText(t, examine(), "token could not be checked")
	if _, opened := s.Connections(); len(opened) > 0 {
		t.Error("doctor has taken a connection")
	}
}
