package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// daemonAndNobody returns the host as two accounts that every Debian has. The
// first is also in a group that only its process knows of, as with LDAP or newgrp.
func daemonAndNobody(h *lab.Host) (daemon, nobody *lab.Host) {
	h.T.Helper()
	if os.Geteuid() != 0 {
		h.T.Skip("only root can act as other users; run this test as root")
	}
	return h.As(1, 1, 4242), h.As(65534, 65534)
}

func TestPromise6OnlyAsYourself(t *testing.T) {
	t.Parallel()
	const secret = "only-daemon-knows"

	t.Run("a job is its submitter's alone", func(t *testing.T) {
		t.Parallel()
		root := lab.New(t, 1)
		daemon, nobody := daemonAndNobody(root)
		root.Env = append(root.Env, "SMTP_PASSWORD=the-watcher's")
		root.Watch()
		daemon.Env = append(daemon.Env, "USER=root", "LOGNAME=root", "TOKEN="+secret)
		const introduce = `echo $(id -u) $(id -ru) $(id -G) $(umask) $PWD $TOKEN $SMTP_PASSWORD`
		daemon.Write("job", "#!/bin/sh\n"+introduce+"; cd ..; "+holdingScript("job"))
		id := runScript(daemon, "mkdir -m 700 own; cd own; umask 027; "+lab.Binary()+" submit -- ../job "+secret)
		pids := processesIn(root, "job.pids")
		want := fmt.Sprintf("1 1 1 4242 0027 %s %s", root.Path("own"), secret)
		wantText(t, "what the job saw", daemon.Run("logs", id), want)
		wantText(t, "its log for root", root.Run("logs", id), want)
		wantText(t, "its user", nobody.Job(id).User, "daemon")
		wantWords(t, runScript(root, fmt.Sprintf("grep Uid /proc/%d/status", pids[1].PID)), "1\t1\t1\t1")

		for _, verb := range []string{"logs", "cancel", "pause", "resume", "retry"} {
			nobody.Refused(1, "only daemon or root", verb, id)
		}
		for _, args := range [][]string{{"stop"}, {"drain"}, {"undrain"}, {"submit", "--priority", "1", "true"}} {
			nobody.Refused(1, "only root", args...)
		}
		seen := nobody.Run("queue", "--json") + nobody.Run("why", "--json", id) + nobody.Run("status", "--json") + nobody.Run("events", "--json")
		if strings.Contains(seen, secret) {
			t.Errorf("another user's commands show the secret:\n%s", seen)
		}
		search := fmt.Sprintf("grep -rls %s state state/jobs/%s/output.log /proc/%d/environ /proc/%d/environ || true", secret, id, pids[0].PID, pids[1].PID)
		wantWords(t, runScript(root, search), "state.db", "output.log")
		wantText(t, "the files in which another user finds the secret", runScript(nobody, search), "")

		// The next job follows at once, when daemon's supervisor is there to be used again.
		next := submitScript(nobody, introduce)
		root.Write("job.end", "")
		nobody.Run("wait", "--job", next)
		wantWords(t, nobody.Run("logs", next), "65534 65534 65534 0")
	})

	t.Run("paths are used with their user's rights", func(t *testing.T) {
		t.Parallel()
		root := lab.New(t, 1)
		daemon, _ := daemonAndNobody(root)
		root.Watch()
		runScript(root, "mkdir -m 755 roots; echo root-only >roots/file; chmod 660 roots/file")
		runScript(daemon, "mkdir own; ln -s ../roots/file own/link")
		for _, output := range []string{"own/link", "roots/new/out"} {
			id := daemon.Submit("--output", output, "--", "echo", "written")
			wantWords(t, wantEnding(daemon, id, "failed", 1).Reason, "permission denied")
		}
		wantText(t, "root's folder", runScript(root, "ls roots; cat roots/file"), "file\nroot-only")
		daemon.Refused(1, "permission denied", "logs", "1")

		id := daemon.Submit("--", "true")
		daemon.Run("wait", "--job", id)
		runScript(daemon, "ln -sf $PWD/roots/file state/jobs/"+id+"/output.log")
		daemon.Refused(1, "cannot read the log", "logs", id)

		daemon.Run("wait", "--job", daemon.Submit("--output", "own/new/out", "--", "true"))
		wantText(t, "who owns its output", runScript(root, "stat -c %u:%g own/new own/new/out"), "1:1\n1:1")
	})

	t.Run("a personal watcher serves nobody else", func(t *testing.T) {
		t.Parallel()
		root := lab.New(t, 1)
		daemon, nobody := daemonAndNobody(root)
		daemon.Watch()
		runScript(daemon, "chmod 666 socket")
		nobody.Refused(3, "nothing was sent", "submit", "--", "true")
		root.Refused(3, "nothing was sent", "submit", "--", "true")
		wantStates(daemon, "")

		// A client that does not mind whose socket it is.
		conn, err := net.Dial("unix", root.Path("socket"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		const body = `{"dir": "/", "commands": [{"args": ["true"]}]}`
		fmt.Fprintf(conn, "POST /v1/submit HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		answer, _ := io.ReadAll(conn)
		wantWords(t, string(answer), "serves only daemon")
	})
}
