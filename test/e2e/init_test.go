package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

const firstConfig = ".config/gpuwatch/config.yaml"

// newcomer returns a host on which there is no config yet.
func newcomer(t *testing.T) *lab.Host { return exporting(lab.New(t, 1), "GPUWATCH_CONFIG=") }

// A dialogue is a run of init on a pseudo-terminal.
type dialogue struct {
	*lab.Process
	host     *lab.Host
	keyboard *os.File
	// screenFile gets all that the terminal shows.
	screenFile string
	// read is how much of the screen the test has passed.
	read int
}

func startInit(h *lab.Host, flags ...string) *dialogue {
	h.T.Helper()
	ours, theirs, err := pty.Open()
	if err != nil {
		h.T.Fatal(err)
	}
	screen, err := os.CreateTemp(h.Dir, "screen")
	if err != nil {
		h.T.Fatal(err)
	}
	h.T.Cleanup(func() { theirs.Close(); ours.Close(); screen.Close() })
	go func() { _, _ = io.Copy(screen, ours) }()
	cmd := h.Command(append([]string{"init"}, flags...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, theirs
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	d := &dialogue{Process: h.Start(cmd), host: h, keyboard: ours, screenFile: filepath.Base(screen.Name())}
	h.T.Cleanup(func() { h.T.Logf("the screen:\n%s", d.screen()) })
	return d
}

func (d *dialogue) screen() string { return d.host.Read(d.screenFile) }

// see waits until these words follow what was last seen.
func (d *dialogue) see(words string) {
	d.host.T.Helper()
	testkit.Eventually(d.host.T, fmt.Sprintf("the screen shows %q", words), func() bool {
		before, _, found := strings.Cut(d.screen()[d.read:], words)
		if found {
			d.read += len(before) + len(words)
		}
		return found
	})
}

func (d *dialogue) answer(question, keys string) {
	d.host.T.Helper()
	d.see(question)
	if _, err := d.keyboard.WriteString(keys); err != nil {
		d.host.T.Fatal(err)
	}
}

// end wants these last words and this exit code, with the terminal's echo on.
func (d *dialogue) end(words string, code int) {
	d.host.T.Helper()
	d.see(words)
	got := d.Wait().Code
	if mode, err := unix.IoctlGetTermios(int(d.keyboard.Fd()), unix.TCGETS); got != code || err != nil || mode.Lflag&unix.ECHO == 0 {
		d.host.T.Errorf("exit %d, want %d; the terminal is left as %+v, %v", got, code, mode, err)
	}
}

func addressOf(server *mailserver.Server) string {
	return fmt.Sprintf("%s:%d", server.Host, server.Port)
}

// wantPrivateFiles checks all that lies in the config's folder.
func wantPrivateFiles(h *lab.Host, want string) {
	h.T.Helper()
	var names []string
	entries, _ := os.ReadDir(h.Path(filepath.Dir(firstConfig)))
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || info.Mode() != 0o600 {
			h.T.Errorf("%s is not private: %v, %v", entry.Name(), info, err)
		}
		names = append(names, entry.Name())
	}
	wantText(h.T, "the files", strings.Join(names, " "), want)
}

func TestInitLeadsFromNothingToAMailAboutAFreeGPU(t *testing.T) {
	t.Parallel()
	const password = "hunter2 ${x} #'"
	server := mailserver.Start(t, mailserver.Options{TLS: "starttls", Username: "alice", Password: password})
	h := exporting(newcomer(t), "SSL_CERT_FILE="+server.CAFile)
	d := startInit(h)
	d.answer("Mail address or webhook", "alice\n")
	d.see("type an address such as")
	d.answer("Mail address or webhook", "alice@example.org\n")
	d.answer("Mail server", addressOf(server)+"\n")
	d.answer("Encryption", "starttls\n")
	d.answer("Login name", "alice\n")
	d.answer("Password", "hunter2-wrong\n")
	d.see("535")
	d.answer("Try again?", "\n")
	d.answer("[alice@example.org]", "\n")
	d.answer("["+addressOf(server)+"]", "\n")
	d.answer("[starttls]", "\n")
	d.answer("Login name", "alice\n")
	d.answer("Password", password+"\n")
	d.see(h.Path(firstConfig))
	d.answer("Start your watcher", "\n")
	d.end("started a watcher", 0)

	wantWords(t, server.Wait(1)[0].Text, "test message")
	wantPrivateFiles(h, "config.yaml mail.password")
	if shown := d.screen() + h.Read(firstConfig); strings.Contains(shown, "hunter2") {
		t.Errorf("the password is in:\n%s", shown)
	}
	wantWords(t, h.Run("check"), "1 rule, 1 notifier, 0 warnings", "The running watcher uses this config")
	h.Write(firstConfig, strings.Replace(h.Read(firstConfig), "for: 2m", "for: 0", 1))
	free := server.Wait(2)[1]
	wantWords(t, free.Text, "GPU 0", "gpu-free")
	wantText(t, "the recipient", strings.Join(free.To, " "), "alice@example.org")
}

func TestInitAsksOnlyForWhatItsFlagsLack(t *testing.T) {
	t.Parallel()
	h, slack := newcomer(t), slackserver.Start(t)
	d := startInit(h, "--slack-webhook", slack.WebhookURL)
	d.answer("Start your watcher", "n\n")
	d.end("run `gpuwatch start`", 0)
	wantWords(t, slack.Wait(1)[0].Text, "test message")
	wantPrivateFiles(h, "config.yaml slack.webhook_url")
	if shown := d.screen() + h.Read(firstConfig); strings.Contains(shown, slack.WebhookURL) {
		t.Errorf("the webhook is in:\n%s", shown)
	}
	wantWords(t, h.Run("check", "--send", "slack"), "No watcher is running", "Sent")

	startInit(h).end("already exists", 1)
}

func TestInitWithARunningWatcher(t *testing.T) {
	t.Parallel()
	h, slack := newcomer(t), slackserver.Start(t)
	h.Run("start")
	d := startInit(h)
	d.answer("Mail address or webhook", slack.WebhookURL+"\n")
	d.end("The running watcher uses this config", 0)

	h.Refused(0, "gpuwatch start --config "+h.Path("a.yaml"), "init", "-c", "a.yaml", "--slack-webhook", slack.WebhookURL)
	d = startInit(h, "-c", "b.yaml", "--slack-webhook", slack.WebhookURL)
	d.answer("Restart it with the new config?", "y\n")
	d.end("started a watcher", 0)
	wantWords(t, h.Run("check", "b.yaml"), "The running watcher uses this config")
}

func TestInitSaysThatASystemWatcherIgnoresTheRule(t *testing.T) {
	t.Parallel()
	root, slack := lab.New(t, 1), slackserver.Start(t)
	user, _ := daemonAndNobody(root)
	root.Watch()
	d := startInit(exporting(user, "GPUWATCH_CONFIG="), "--slack-webhook", slack.WebhookURL)
	d.end("will not follow your rule; to get a message without it, run `gpuwatch wait --notify slack`", 0)
}

func TestInitThatIsCutShortWritesNothing(t *testing.T) {
	t.Parallel()
	for key, code := range map[string]int{"\x03": 130, "\x04": 1} {
		h, server := newcomer(t), mailserver.Start(t, mailserver.Options{})
		d := startInit(h, "--email", "alice@example.org", "--mail-server", addressOf(server))
		d.answer("Encryption", "\n")
		d.answer("Login name", "alice\n")
		d.answer("Password", key)
		d.end("\n", code)
		wantPrivateFiles(h, "")
	}
}

func TestInitKeepsAConfigWhoseTestFailedAndStartsNoWatcher(t *testing.T) {
	t.Parallel()
	h, slack := newcomer(t), slackserver.Start(t)
	slack.Fail(500, 0)
	d := startInit(h, "--slack-webhook", slack.WebhookURL)
	d.answer("Try again?", "y\n")
	d.answer("Webhook", "\n")
	d.see("HTTP 500")
	d.answer("Try again?", "n\n")
	d.end("gpuwatch check --send slack", 1)
	h.Refused(1, "does not work yet", "init", "-c", "other.yaml", "--slack-webhook", slack.WebhookURL)
	slack.Restart()
	wantWords(t, h.Run("check", "--send", "slack"), "No watcher is running", "Sent")
}

func TestInitWritesTheStarterIfGivenNothing(t *testing.T) {
	t.Parallel()
	h := newcomer(t)
	wantText(t, "the path", h.Run("init"), h.Path(firstConfig))
	d := startInit(h, "-c", "asked.yaml")
	d.answer("Enter for neither", "\n")
	d.end("Wrote a starter config", 0)
	wantText(t, "the starter", h.Read("asked.yaml"), h.Read(firstConfig))
}

func TestInitWithoutATerminalAsksNothing(t *testing.T) {
	t.Parallel()
	h, server, slack := newcomer(t), mailserver.Start(t, mailserver.Options{}), slackserver.Start(t)
	h.Refused(2, "--mail-server", "init", "--email", "alice@example.org")
	h.Refused(2, "it is empty", "init", "--slack-webhook", "")
	wantPrivateFiles(h, "")

	r := h.Try("init", "--email", "alice@example.org", "--mail-server", addressOf(server), "--slack-webhook", slack.WebhookURL)
	if r.Code != 0 || r.Stdout != h.Path(firstConfig)+"\n" || len(server.Mails()) != 1 || len(slack.Messages()) != 1 {
		t.Errorf("got %+v, with %v and %v", r, server.Mails(), slack.Messages())
	}
	wantWords(t, r.Stderr, "run `gpuwatch start`")
	wantWords(t, h.Run("check", "--send", "mail"), "1 rule, 2 notifiers, 0 warnings", "No watcher is running")
}
