package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

func TestMessagesReadTheSameInMailAndSlack(t *testing.T) {
	t.Parallel()
	h, mail, slack := lab.New(t, 2), mailserver.Start(t, mailserver.Options{}), slackserver.Start(t)
	h.Configure(`
notifiers:
  mail: {type: email, host: %s, port: %d, tls: none, from: gpu@example.org, to: lab@example.org}
  lab: {type: slack, webhook_url: %q}
rules:
  - {name: two-free, when: idle, min_gpus: 2, once: true, do: [{notify: [mail, lab]}]}
  - {name: unused, each: lease, when: processes == 0 and job == 0, do: [{notify: [mail, lab]}, {reap: {after: 1s}}]}
`, mail.Host, mail.Port, slack.WebhookURL)
	h.Watch()
	count := 0
	next := func(subject string, words ...string) {
		t.Helper()
		count++
		letter, post := mail.Wait(count)[count-1], slack.Wait(count)[count-1]
		t.Logf("Subject: %s\n%s\nIn Slack:\n%s", letter.Subject, letter.Text, post.Text)
		wantWords(t, letter.Subject, subject)
		wantWords(t, letter.Text, words...)
		wantText(t, "the text in Slack", post.Text, strings.TrimSpace(letter.Text))
	}
	next("GPUs 0 and 1 are free", "H100", "gpuwatch run --gpu-ids 0,1 -- COMMAND", "Rule: two-free")

	h.Run("acquire", "--gpu-ids", "1", "--ttl", "1h")
	next("GPU 1 will be taken back at", "gpuwatch release --gpu-ids 1")
	next("GPU 1 was taken back")

	submitScript(h, `[ {lr} = 0.1 ] || { printf '\033[31mValueError\033[0m: loss is NaN\nbye\n'; exit 1; }`,
		"--param", "lr=0.1,9", "--notify", "mail", "--notify", "lab")
	next("failed after", "Parameters: lr=9", "The log ends:\nValueError: loss is NaN\nbye")
	next("1 of 2 jobs of your sweep failed", "(lr=9): ValueError: loss is NaN")
}
