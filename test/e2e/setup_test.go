package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

const slackFromVariable = `notifiers: {lab: {type: slack, webhook_url: "${SLACK_WEBHOOK_URL}"}}` + "\n"

// exporting returns the host as seen from a shell with these further variables.
func exporting(h *lab.Host, variables ...string) *lab.Host {
	shell := *h
	shell.Env = slices.Concat(h.Env, variables)
	return &shell
}

// wantWarnings checks that check, status and queue each say these words, or with none that they say nothing.
func wantWarnings(h *lab.Host, words ...string) {
	h.T.Helper()
	for _, command := range []string{"check", "status", "queue"} {
		said := h.Try(command).Stderr
		wantWords(h.T, said, words...)
		if len(words) == 0 && strings.Contains(said, "warning") {
			h.T.Errorf("%s warns: %s", command, said)
		}
	}
}

func watcherPID(h *lab.Host) string { return h.AwaitFile("state/watcher.pid") }

func TestTheREADMEFollowedInOrderEndsWithAMessage(t *testing.T) {
	t.Parallel()
	h, slack := lab.New(t, 1), slackserver.Start(t)
	job := startHeldJob(h, "train", 0)
	h.Configure(slackFromVariable)
	shell := exporting(h, "SLACK_WEBHOOK_URL="+slack.WebhookURL)
	if out := shell.Run("check", "--send", "lab"); strings.Contains(out, "uses this config") {
		t.Errorf("the watcher lacks the variable, and check says:\n%s", out)
	}
	h.Refused(0, "SLACK_WEBHOOK_URL is not set", "submit", "--gpus", "0", "--name", "plot", "--notify", "lab", "--", "true")
	h.AwaitEvent(event.NotifyFailed, "SLACK_WEBHOOK_URL is not set")
	wantWarnings(shell, `notifier "lab"`, "1 message waiting", "gpuwatch.yaml:1:", "`gpuwatch start`")

	shell.Run("start")
	wantWords(t, slack.Wait(2)[1].Text, "plot")
	wantWarnings(shell)
	wantWords(t, shell.Run("check"), "The running watcher uses this config")
	job.finish()
	wantEnding(h, job.id, "succeeded", 1)

	exporting(h, "SLACK_WEBHOOK_URL="+slack.WebhookURL+"2").Refused(0, "does not have this shell's value of SLACK_WEBHOOK_URL", "check")
}

func TestSubmitStartsAWatcherThatLacksANotifiersVariable(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure(slackFromVariable)
	exporting(h, "SLACK_WEBHOOK_URL=").Refused(0, "SLACK_WEBHOOK_URL is empty", "submit", "--", "true")
	wantEnding(h, "1", "succeeded", 1)
}

func TestAnOlderConfigIsToldWithItsCauseAndTheWayOut(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Run("start")
	first := watcherPID(h)

	h.Configure("rules: [{when: utl > 1}]")
	wantWarnings(h, "older config", `unknown field "utl"`, "save the config again")
	h.Refused(2, "left as it is", "start")
	wantText(t, "the watcher", watcherPID(h), first)
	h.Run("queue")

	h.Configure(`host: "${NAME}"`)
	shell := exporting(h, "NAME=gpu07")
	wantWarnings(shell, "older config", "NAME is not set", "`gpuwatch start`")
	wantWords(t, shell.Run("check"), "an older version of this config")

	h.Configure("host: gpu08")
	wantWarnings(h, "older config for host", "`gpuwatch start`")
	h.Run("start")
	wantWarnings(h)
	wantText(t, "the host", h.Status().Host, "gpu08")
}

func TestAFirstConfigThatIsRejectedIsToldAtOnce(t *testing.T) {
	t.Parallel()
	h := exporting(lab.New(t, 1), "GPUWATCH_CONFIG=")
	h.Run("start")
	runScript(h, "mkdir -p .config/gpuwatch; echo 'hots: gpu07' >draft; mv draft .config/gpuwatch/config.yaml")
	wantWarnings(h, "older config", `unknown key "hots"`)
}

func TestStartKeepsTheConfigFile(t *testing.T) {
	t.Parallel()
	h := exporting(lab.New(t, 1), "GPUWATCH_CONFIG=")
	h.Write("lab.yaml", "host: gpu07")
	h.Run("start")
	wantWords(t, h.Run("check", "lab.yaml"), "gpuwatch start --config "+h.Path("lab.yaml"))
	h.Run("start", "--config", "lab.yaml")
	h.Refused(0, h.Path("lab.yaml"), "start")
	wantText(t, "the host", h.Status().Host, "gpu07")
}

func TestAnEmptyTokenOpensNoDashboard(t *testing.T) {
	t.Parallel()
	h := exporting(lab.New(t, 1), "EMPTY=")
	h.Configure(`web: {listen: 0, token: "${EMPTY}"}`)
	for _, command := range []string{"check", "watch", "start"} {
		h.Refused(2, "EMPTY is empty", command)
	}
	h.Configure(`web: {listen: 0, token: "${EMPTY:-}"}`)
	h.Watch()
	if status, _ := fetchPage(t, dashboardIn(t, h.Log)); status != http.StatusOK {
		t.Errorf("a token that may be empty gives %d", status)
	}
}

func TestStartReplacesOnlyAPersonalWatcher(t *testing.T) {
	t.Parallel()
	t.Run("in a terminal", func(t *testing.T) {
		t.Parallel()
		h, _ := daemonAndNobody(lab.New(t, 1))
		// A desktop's terminal passes on the variables of its own unit.
		old := exporting(h, "INVOCATION_ID=1a", "SYSTEMD_EXEC_PID=1").Watch()
		h.Run("start")
		old.Wait()
		h.Run("queue")
	})
	t.Run("in a unit", func(t *testing.T) {
		t.Parallel()
		h, _ := daemonAndNobody(lab.New(t, 1))
		h.Configure(slackFromVariable)
		watchThrough(h, "export INVOCATION_ID=1a SYSTEMD_EXEC_PID=$$; exec gpuwatch watch")
		h.Refused(1, "systemctl --user restart gpuwatch", "start")
		wantWarnings(h, "SLACK_WEBHOOK_URL in "+h.Path(".config/gpuwatch/env"))
	})
	t.Run("in a unit of an older systemd", func(t *testing.T) {
		t.Parallel()
		h, _ := daemonAndNobody(lab.New(t, 1))
		exporting(h, "INVOCATION_ID=1a").Watch()
		h.Refused(1, "systemd runs this watcher", "start")
	})
	t.Run("the system's", func(t *testing.T) {
		t.Parallel()
		root := lab.New(t, 1)
		user, _ := daemonAndNobody(root)
		root.Configure(slackFromVariable)
		root.Watch()
		root.Refused(1, "system watcher", "start")
		user.Refused(1, "system watcher", "start")
		wantWarnings(user, "SLACK_WEBHOOK_URL in /etc/gpuwatch/env", "sudo systemctl restart gpuwatch")
	})
}

func TestABackgroundWatcherLeavesTheLoginOrWarns(t *testing.T) {
	t.Parallel()
	const works = `echo "$@" >>$HOME/asked; until [ "$1" = -- ]; do shift; done; shift; INVOCATION_ID=1a exec "$@"`
	for name, c := range map[string]struct{ linger, systemdRun, warning string }{
		"systemd-run works": {"yes", works, ""},
		"systemd-run fails": {"yes", "echo Failed to connect to bus >&2; exit 1", "Failed to connect to bus"},
		"no lingering":      {"no", works, "loginctl enable-linger"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Write("systemd/loginctl", "#!/bin/sh\necho Linger="+c.linger)
			h.Write("systemd/systemd-run", "#!/bin/sh\n"+c.systemdRun)
			said := h.Try("submit", "--", "true").Stderr
			wantEnding(h, "1", "succeeded", 1)
			warned, moved := strings.Contains(said, "when you log out"), strings.Contains(h.Read("asked"), " watch ")
			if warned == moved || moved != (c.warning == "") {
				t.Errorf("submit said %q, and systemd-run was asked for %q", said, h.Read("asked"))
			}
			wantWords(t, said, c.warning)
			h.Run("start") // a scope is no service, so the watcher is still one's own
		})
	}
}

func TestAServiceThatCannotConnectNamesTheProxyAndItsFile(t *testing.T) {
	t.Parallel()
	h, slack := lab.New(t, 1), slackserver.Start(t)
	slack.Stop()
	h.Configure("notifiers: {lab: {type: slack, webhook_url: %q}}", slack.WebhookURL)
	h.Watch()
	h.Submit("--notify", "lab", "--", "true")
	wantWords(t, h.AwaitEvent(event.NotifyFailed, "HTTPS_PROXY").Message, "EnvironmentFile", "/etc/gpuwatch/env")
	exporting(h, "HTTPS_PROXY=http://127.0.0.1:1").Refused(0, "this shell's value of HTTPS_PROXY", "check")
}

func TestStatusWatchShowsAnOlderConfig(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	status := h.Start(h.Command("status", "--watch"))
	h.Configure("hots: gpu07")
	testkit.Eventually(t, "the screen tells of it", func() bool { return strings.Contains(status.Output().Stdout, "older config") })
}

func TestCheckSaysWhenItCannotReadTheCards(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	if out := h.Run("check"); strings.Contains(out, "skipped") {
		t.Errorf("with a sound driver:\n%s", out)
	}
	h.Driver.FailInit(driver.Unknown)
	wantWords(t, h.Run("check"), "is valid", "GPUs were skipped", "driver")
}

func TestAWatcherFollowsItsSecretFiles(t *testing.T) {
	t.Parallel()
	h, first, second := lab.New(t, 1), slackserver.Start(t), slackserver.Start(t)
	h.Watch()
	h.Configure("notifiers: {lab: {type: slack, webhook_url_file: hook}}")
	h.Refused(0, "webhook_url_file cannot be read", "submit", "--gpus", "0", "--name", "early", "--notify", "lab", "--", "true")
	h.Write("hook", first.WebhookURL)
	wantWarnings(h)
	wantWords(t, first.Wait(1)[0].Text, "early")

	h.Write("hook", second.WebhookURL)
	wantWords(t, h.Run("check"), "The running watcher uses this config")
	h.Submit("--gpus", "0", "--name", "plot", "--notify", "lab", "--", "true")
	testkit.Eventually(t, "the second webhook hears of the job", func() bool {
		return slices.ContainsFunc(second.Messages(), func(m slackserver.Message) bool { return strings.Contains(m.Text, "plot") })
	})
}
