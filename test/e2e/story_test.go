package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestAFreedGPUIsToldOnceAndStartsTheQueuedJob(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	mail, slack := mailserver.Start(t, mailserver.Options{}), slackserver.Start(t)
	h.Configure(`
host: gpu01
notifiers:
  mail: {type: email, host: %s, port: %v, tls: none, from: gpu@example.org, to: me@example.org}
  lab: {type: slack, webhook_url: %q}
rules:
  - name: gpu-free
    when: memory_ratio < 0.5 and util < 10 and not leased
    for: 500ms
    once: true
    do: [{notify: [mail, lab]}, launch]
`, mail.Host, mail.Port, slack.WebhookURL)
	h.Outsider(0)
	finishing := h.Outsider(1)
	h.Watch()

	h.Env = append(h.Env, "SEED=a b\xff")
	script := `printf '%s|' "$PWD" "$SEED" "$CUDA_VISIBLE_DEVICES" "$CUDA_DEVICE_ORDER" "$GPUWATCH_JOB_ID" "$@"; echo >started; ` + lab.Until("end") + "; exit 7"
	id := h.Submit("--", "sh", "-c", script, "sh", "two words", "$HOME", "", "\xfe")
	h.AwaitReason(id, "outside the queue")

	freed := time.Now()
	finishing.Kill()
	h.AwaitFile("started")
	if j := h.Job(id); !slices.Equal(j.GPUs, []int{1}) || j.Started.Sub(freed) < 500*time.Millisecond {
		t.Errorf("the job should start on GPU 1 after the hold: %+v, freed at %v", j, freed)
	}
	mail.Wait(1)
	slack.Wait(1)
	h.Status()
	// Counted before the kill, which may cut off the note of a delivery and so repeat it.
	if len(mail.Mails()) != 1 || len(slack.Messages()) != 1 {
		t.Errorf("want one of each, got %v and %v", mail.Mails(), slack.Messages())
	}

	h.Watcher().Kill()
	h.Write("end", "")
	h.Watch()
	if j := h.AwaitJob(id, "failed"); *j.ExitCode != 7 || j.Attempt != 1 {
		t.Errorf("after kill -9 of the watcher: %+v", j)
	}
	if got, want := h.Run("logs", id), fmt.Sprintf("%s|a b\xff|1|PCI_BUS_ID|%s|two words|$HOME||\xfe|", h.Dir, id); got != want {
		t.Errorf("the job saw %q, want %q", got, want)
	}
	if fired := h.Events(event.RuleFired); len(fired) != 1 {
		t.Errorf("the rule should fire once: %v", fired)
	}
	for _, words := range []string{"gpu01", "GPU 1", "H100", "GiB free", "gpu-free"} {
		if !strings.Contains(mail.Mails()[0].Text, words) || !strings.Contains(slack.Messages()[0].Text, words) {
			t.Errorf("%q is missing from %+v or %+v", words, mail.Mails(), slack.Messages())
		}
	}
}
