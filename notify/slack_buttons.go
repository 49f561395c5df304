package notify

import (
	"strconv"

	"github.com/slack-go/slack"
)

// slackSectionLimit is the most characters in one block of text.
const slackSectionLimit = 3000

// slackBlocks lays out a message that has buttons.
func slackBlocks(m Message) []slack.Block {
	plain := func(s string) *slack.TextBlockObject {
		return slack.NewTextBlockObject(slack.PlainTextType, s, false, false)
	}
	var buttons []slack.BlockElement
	for i, b := range m.Buttons {
		button := slack.NewButtonBlockElement("gpuwatch-"+strconv.Itoa(i), b.Value, plain(b.Label))
		if b.Confirm != "" {
			button.WithConfirm(slack.NewConfirmationBlockObject(plain(b.Label+"?"), plain(b.Confirm), plain(b.Label), plain("Go back")))
		}
		buttons = append(buttons, button)
	}
	return []slack.Block{slack.NewSectionBlock(plain(slackText(m, slackSectionLimit)), nil, nil), slack.NewActionBlock("buttons", buttons...)}
}
