package slack

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A command is one word after /gpu.
type command struct {
	name string
	// usage names its arguments. Those in brackets may be left out.
	usage string
	help  string
	run   func(s *session, ctx context.Context, args []string) (answer, error)
}

func commands() []command {
	return []command{
		{"status", "", "who uses each GPU", (*session).status},
		{"free", "", "the GPUs that are free now", (*session).free},
		{"queue", "", "the jobs that run or wait", (*session).queue},
		{"why", "JOB", "why a job waits", (*session).why},
		{"forecast", "[N]", "when the busy GPUs, or N GPUs, will be free", (*session).forecast},
		{"alert", "[N]", "get a message when N GPUs are free", (*session).alert},
		{"reserve", "[N] [TIME]", "keep N GPUs for you, for 1h or as long as you say", (*session).reserve},
		{"release", "", "give back the GPUs that you reserved", (*session).release},
		{"cancel", "JOB", "stop your job", (*session).cancel},
		{"retry", "JOB", "run your failed job again", (*session).retry},
		{"help", "", "this list", (*session).help},
	}
}

func (c command) String() string { return strings.TrimSpace("/gpu " + c.name + " " + c.usage) }

// run answers the words after /gpu. They become numbers in a request, and nothing else.
func (s *session) run(ctx context.Context, line string) (answer, error) {
	words := strings.Fields(line)
	if len(words) == 0 {
		return s.status(ctx, nil)
	}
	all, name, args := commands(), strings.ToLower(words[0]), words[1:] // a phone starts with a capital
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	if i < 0 {
		var names []string
		for _, c := range all {
			names = append(names, c.name)
		}
		return nil, fmt.Errorf("there is no command %q; %s\nSee /gpu help", name, text.Suggest(name, names))
	}
	c := all[i]
	if maxArgs := len(strings.Fields(c.usage)); len(args) > maxArgs || len(args) < maxArgs-strings.Count(c.usage, "[") {
		return nil, fmt.Errorf("write it as: %s", c)
	}
	return c.run(s, ctx, args)
}

func (s *session) help(context.Context, []string) (answer, error) {
	list := part{title: "gpuwatch"}
	for _, c := range commands() {
		list.lines = append(list.lines, c.String()+": "+c.help)
	}
	me, err := s.account()
	if err != nil {
		return append(answer{list}, say("For now, %v", err)...), nil
	}
	return append(answer{list}, say("You act as %s.", me.name)...), nil
}

// countOf reads the first argument as a number of GPUs. Without one it is 1.
func countOf(args []string) (int, error) {
	if len(args) == 0 {
		return 1, nil
	}
	n, err := strconv.Atoi(args[0])
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a number of GPUs; write one such as 2", args[0])
	}
	return n, nil
}
