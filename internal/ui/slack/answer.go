package slack

import (
	"fmt"
	"strings"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// An answer is plain text in parts. It has no table, which a phone would wrap.
type answer []part

type part struct {
	title string
	lines []string
}

func say(format string, args ...any) answer {
	return answer{{lines: strings.Split(fmt.Sprintf(format, args...), "\n")}}
}

// Slack refuses a message of more than 50 blocks, a header of more than 150 characters
// and a section of more than 3000. A phone wants less than that.
const (
	maxBlocks       = 48
	maxTitleBytes   = 150
	maxLineBytes    = 600
	maxSectionBytes = 2900
	maxAnswerBytes  = 12_000
)

// message lays the answer out for the asker's eyes alone.
func (a answer) message() *slack.WebhookMessage {
	var blocks []slack.Block
	var summary string
	size := 0
	for _, p := range a {
		title := escape(p.title, maxTitleBytes)
		for i, section := range p.sections() {
			if size += len(section); len(blocks)+2 > maxBlocks || size > maxAnswerBytes {
				return ephemeral(summary, append(blocks, slack.NewContextBlock("", plain("The rest does not fit here. Use gpuwatch in a terminal to see it all."))))
			}
			if i == 0 && title != "" {
				blocks = append(blocks, slack.NewHeaderBlock(plain(title)))
			}
			if blocks = append(blocks, slack.NewSectionBlock(plain(section), nil, nil)); summary == "" {
				summary = strings.TrimSpace(title + "\n" + section)
			}
		}
	}
	return ephemeral(summary, blocks)
}

func ephemeral(summary string, blocks []slack.Block) *slack.WebhookMessage {
	return &slack.WebhookMessage{ResponseType: slack.ResponseTypeEphemeral, Text: summary, Blocks: &slack.Blocks{BlockSet: blocks}}
}

// sections joins the escaped lines into as few texts as will hold them.
func (p part) sections() (sections []string) {
	for _, line := range p.lines {
		line = escape(line, maxLineBytes)
		if last := len(sections) - 1; last >= 0 && len(sections[last])+len(line) < maxSectionBytes {
			sections[last] += "\n" + line
		} else if line != "" {
			sections = append(sections, line)
		}
	}
	return sections
}

// escape makes one line of at most limit bytes, in which <!channel> is only text.
func escape(s string, limit int) string {
	const more = "…"
	var b strings.Builder
	for _, r := range text.Line(s) {
		escaped := slackutilsx.EscapeMessage(string(r))
		if b.Len()+len(escaped)+len(more) > limit {
			return b.String() + more
		}
		b.WriteString(escaped)
	}
	return b.String()
}

func plain(s string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, s, false, false)
}
