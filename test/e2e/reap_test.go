package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
)

// mailNotifier is the part of a config that sends mail to this server.
func mailNotifier(s *mailserver.Server) string {
	return fmt.Sprintf("notifiers: {mail: {type: email, host: %s, port: %d, tls: none, from: gpu@example.org, to: lab@example.org}}", s.Host, s.Port)
}

func TestTheOwnerIsWarnedBeforeAReapThatCanBeCalledOff(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 3), mailserver.Start(t, mailserver.Options{})
	owner := proc.UserName(syscall.Geteuid()) + "@example.org"
	h.Configure(`%s
email_domain: example.org
sampler: {interval: 200ms}
rules:
  - name: idle-holder
    each: process
    when: gpu.util < 5
    do: [{notify: {via: mail, to: owner}}, {reap: {after: 500ms, kill: true}}]
`, mailNotifier(mail))
	h.Watch()

	mail.Refuse(owner, 550)
	unwarned := startSleeper(h, "unwarned").on(0)
	awaitPrinted(h, "called off")

	// While the warnings are held up nothing counts, so one owner surely gets back to work in time.
	mail.Refuse(owner, 451)
	working, idle := startSleeper(h, "working").on(1), startSleeper(h, "idle").on(2)
	h.Status()
	awaitPrinted(h, "will keep trying")
	h.Driver.SetLoad(1, 90, 0)
	awaitPrinted(h, "rule.resolved")
	accepted := time.Now()
	mail.Refuse(owner, 0)

	idle.wantDeathBy(syscall.SIGTERM)
	if m := mail.Wait(1)[0]; !slices.Equal(m.To, []string{owner}) {
		t.Errorf("the warning went to %v", m.To)
	}
	if reaped := h.Events(event.ProcessReaped); len(reaped) != 1 || reaped[0].Time.Sub(accepted) < 500*time.Millisecond {
		t.Errorf("want one reap, 500ms after a delivery that came after %v: %v", accepted, reaped)
	}
	unwarned.wantUntouched()
	working.wantUntouched()
}

func TestAReapOnSimulatedGPUsStopsARealJob(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure(`
host: reap-on-simulated-%d
sampler: {interval: 200ms}
rules: [{name: hogs, each: process, when: memory > 1GiB, do: {reap: {kill: true}}}]
`, syscall.Getpid())
	h.Watch("--simulate", "1")
	wantWords(t, wantEnding(h, h.Submit("--", "sleep", "600"), "failed", 1).Reason, "SIGTERM")
}

func TestAReapEndsAnUnusedLeaseAndKillsWhatIgnoresTERM(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure(`
queue: {grace: 200ms}
sampler: {interval: 200ms}
rules:
  - {name: unused, each: lease, when: processes == 0, do: reap}
  - {name: hogs, each: process, when: memory > 1GiB, do: {reap: {kill: true}}}
`)
	h.Watch()
	holder := startSleeper(h, "holder")
	h.Run("acquire", "--pid", holder.pid(), "--gpu-ids", "1")
	awaitPrinted(h, "GPU 1 has ended: reaped by rule unused")
	holder.wantUntouched()

	deaf := h.Start(h.Program("sh", "-c", "trap '' TERM; "+h.Driver.Occupy(4096, 0)+"; exec sleep 3600"))
	if r := deaf.Wait(); r.Code != 128+int(syscall.SIGKILL) {
		t.Errorf("KILL should follow TERM: %+v", r)
	}
}
