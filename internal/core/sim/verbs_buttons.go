package sim

import (
	"encoding/json"
	"errors"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// listButtons prints those of the latest message.
func (c *command) listButtons() {
	for _, b := range c.buttons {
		c.printf("[%s]", b.Label)
	}
	if len(c.buttons) == 0 {
		c.printf("no buttons")
	}
}

// answer presses a button of the latest message, which must be a warning.
func (c *command) answer() {
	var p model.Press
	if len(c.buttons) == 0 || json.Unmarshal([]byte(c.buttons[0].Value), &p) != nil {
		panic(badScript{errors.New("the latest message has no button")})
	}
	a := model.WarningAnswer{Event: p.Event, User: p.User, Release: c.has("release")}
	c.request(func(from core.From) core.Input { return core.AnswerWarning{From: from, Answer: a} }, nil)
}
