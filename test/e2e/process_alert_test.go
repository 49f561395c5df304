package e2e

import (
	"strconv"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
)

func TestAnAlertTellsThatAProcessHangsAndThenThatItHasEnded(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 2), mailserver.Start(t, mailserver.Options{})
	h.Configure("%s", mailNotifier(mail))
	h.Watch()
	script := h.Start(h.Program("sh", "-c", "sleep 3600 >&- 2>&- & echo $! >main; wait"))
	worker, pid := awaitMainProcess(h), strconv.Itoa(script.PID)
	h.Driver.AddProcess(1, driver.Process{PID: worker.PID, Memory: 9000, Util: 90})
	h.Run("alert", "--cancel", h.Run("alert", "--pid", pid))
	id := h.Run("alert", "--pid", pid, "--idle", "1ms")
	h.Status()
	h.Status()
	wantWords(t, h.Run("alert", "--list"), "sh (PID "+pid+") ends, or leaves its GPU unused")
	wantWords(t, h.Run("why", "alert-"+id), "still runs")
	if fired := h.Events(event.RuleFired); len(fired) > 0 {
		t.Fatalf("its child computes, and yet: %v", fired)
	}

	h.Driver.RemoveProcess(worker.PID)
	h.Driver.AddProcess(1, driver.Process{PID: worker.PID, Memory: 9000})
	h.Status()
	h.Status()
	wantWords(t, mail.Wait(1)[0].Text, "your program sh has not used GPU 1", "PID "+pid, "may hang")

	h.Run("stop")
	h.Watcher().Wait()
	script.Kill()
	h.Watch()
	h.AwaitEvent(event.RuleFired, "sh (PID "+pid+") on GPU 1 has ended")
	wantOutput(h, "[]", "alert", "--list", "--json")
	if fired := h.Events(event.RuleFired); len(fired) != 2 {
		t.Errorf("it should fire once for each: %v", fired)
	}
}

func TestARunTellsOfItsEnd(t *testing.T) {
	t.Parallel()
	h, mail := lab.New(t, 1), mailserver.Start(t, mailserver.Options{})
	h.Configure("%s", mailNotifier(mail))
	h.Watch()
	h.Refused(2, `did you mean "mail"`, "run", "--notify", "mial", "--", "true")
	h.Refused(7, "", "run", "--notify", "mail", "--name", "train", "--", "sh", "-c", "exit 7")
	wantWords(t, mail.Wait(1)[0].Text, "program train", "on GPU 0 has ended", "does not see its exit code")
}

func TestAnAlertOnAProcessRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	pid := strconv.Itoa(h.Watch().PID)
	h.Refused(1, "you have no process with PID", "alert", "--pid", "99999999")
	h.Refused(2, "--idle needs --pid", "alert", "--idle", "5m")
	h.Refused(2, "--pid and --reserve", "alert", "--pid", pid, "--reserve", "1h")
	h.Refused(2, "--pid and --fleet", "alert", "--pid", pid, "--fleet")
	h.Refused(2, "--keep needs --idle", "alert", "--pid", pid, "--keep")
	fleetNeedsRoot(t)
	alice := h.As(4001, 4001)
	alice.Refused(1, "is root's", "alert", "--pid", pid)
	own := alice.Start(alice.Program("sleep", "3600"))
	alice.Run("alert", "--pid", strconv.Itoa(own.PID))
	own.Kill()
	alice.AwaitEvent(event.RuleFired, "has ended")
}
