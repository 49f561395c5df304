package e2e

import (
	"slices"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestSlackButtonReservesOnce(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 2, "rules: [{name: free, when: idle, once: true, do: [notify: lab]}]")
	offer := s.Post(1)
	foreigner := s.Press(slackserver.Member{ID: slackOwner.ID, Team: "T0OTHER"}, offer, "Reserve")
	wantPrivate(t, s.Press(slackStranger, offer, "Reserve"), "can only look")
	slackUser(h).Run("acquire", "--gpus", "2", "--ttl", "1h")
	wantPrivate(t, s.Press(slackOwner, offer, "Reserve"), "no longer free")
	slackUser(h).Run("release")

	wantUpdated(t, s, s.Press(slackOwner, offer, "Reserve"), 1, offer.Shown, "<@U0OWNER> ("+slackAccount()+") reserved GPU 0 on gpu01 until")
	wantPrivate(t, s.Press(slackOwner, offer, "Reserve"), "already answered")
	h.Run("stop")
	h.Watcher().Wait()
	s.AwaitConnections(0)
	h.Watch()
	wantPrivate(t, s.Press(slackOwner, offer, "Reserve"), "already answered")
	if l := h.Leases(); len(l) != 1 || !slices.Equal(l[0].GPUs, []int{0}) || len(foreigner.Answers()) > 0 {
		t.Errorf("the leases are %+v, and another workspace was told %v", l, foreigner.Answers())
	}
}

func TestSlackButtonRetriesOnlyTheFailureThatItTellsOf(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 1, "rules: [{name: failures, on: job.failed, do: [notify: lab]}]")
	job := slackUser(h).Submit("--notify", "lab", "--", "false")
	first, twin := s.Post(1), s.Post(2) // the rule's, and that of --notify
	wantPrivate(t, s.Press(slackOther, first, "Retry"), slackAccount())
	wantUpdated(t, s, s.Press(slackOwner, first, "Retry"), 1, "queued job "+job+" again")
	s.Wait(4)
	wantPrivate(t, s.Press(slackOwner, twin, "Retry"), "retried since")
	if j := h.Job(job); j.Attempt != 2 || j.State != "failed" {
		t.Errorf("the job is %+v", j)
	}
}

func TestSlackButtonsAnswerAWarningAboutALease(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 2, `rules:
  - {name: unused, each: lease, when: processes == 0, do: [notify: {via: lab, to: owner}, reap: {after: 1h}]}`)
	me := slackUser(h)
	me.Run("acquire", "--gpu-ids", "0", "--ttl", "5h")
	kept := s.Post(1)
	wantPrivate(t, s.Press(slackOther, kept, "Release"), slackAccount())
	wantUpdated(t, s, s.Press(slackOwner, kept, "I am still using it"), 1, "is still using it")
	wantPrivate(t, s.Press(slackOwner, kept, "Release"), "already answered")

	me.Run("acquire", "--gpu-ids", "1", "--ttl", "5h")
	wantUpdated(t, s, s.Press(slackOwner, s.Post(2), "Release"), 2, "released it")

	me.Run("acquire", "--gpu-ids", "1", "--ttl", "5h")
	old := s.Post(3)
	me.Run("release", "--gpu-ids", "1")
	wantPrivate(t, s.Press(slackOwner, old, "Release"), "out of date")
	if l := h.Leases(); len(l) != 1 || !slices.Equal(l[0].GPUs, []int{0}) {
		t.Errorf("the leases are %+v", l)
	}
}

func TestSlackButtonStopsAnIdleProgramOfOnesOwn(t *testing.T) {
	t.Parallel()
	h, s := slackLab(t, 1, `rules:
  - {name: idle-program, each: process, when: pid > 0, do: [notify: {via: lab, to: owner}, reap: {after: 1h}]}`)
	me := slackUser(h)
	program := me.Outsider(0)
	warning := s.Post(1)
	wantPrivate(t, s.Press(slackOther, warning, "Release"), slackAccount())
	if len(h.Events(event.ProcessReaped)) > 0 {
		t.Fatal("another member has stopped it")
	}
	wantUpdated(t, s, s.Press(slackOwner, warning, "Release"), 1, "released it")
	testkit.Eventually(t, "the program has ended", program.Exited)
}
