package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// command reads a hook's or a notifier's command: a line for the shell, or a
// list of a program and its arguments.
func (d *decoder) command(v value, f field) []string {
	if isEmpty(v.node) {
		return nil
	}
	var argv []string
	for _, item := range v.items() {
		if d.tagged(item) {
			return nil
		}
		word, ok := item.node.Value, true // ~ and null are arguments like any other
		if !isEmpty(item.node) {
			word, ok = d.text(item, f)
		}
		if !ok {
			return nil
		}
		argv = append(argv, word)
	}
	switch {
	case len(argv) == 0 || strings.TrimSpace(argv[0]) == "":
		d.failf(v.place(), "the command is empty")
		return nil
	case v.node.Kind == yaml.ScalarNode:
		return []string{"/bin/sh", "-c", argv[0]}
	case needsShell(argv):
		d.warnf(v.place(), "a list runs without a shell, so $GPUWATCH_… stays as typed; write the command as one line")
	}
	if strings.Contains(argv[0], "/") {
		argv[0], _ = d.path(v, argv[0])
	}
	return argv
}

// needsShell reports a variable of the event that nothing would fill in.
func needsShell(argv []string) bool {
	joined := strings.ReplaceAll(strings.Join(argv, " "), "${", "$")
	return strings.Contains(joined, "$GPUWATCH_") && !strings.HasSuffix(argv[0], "sh") && !slices.Contains(argv, "-c")
}
