package cmdline

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A call is one simple command.
type call struct {
	// variables are NAME=value.
	variables, args []string
}

// unknown marks a word, or a part of one, that only the running shell can work out.
const unknown = "\x7f"

func known(word string) bool { return !strings.Contains(word, unknown) }

// newCall takes the leading NAME=value of words for variables.
func newCall(words []string) call {
	count := 0
	for ; count < len(words); count++ {
		if name, _, ok := strings.Cut(words[count], "="); !ok || !syntax.ValidName(name) {
			break
		}
	}
	return call{variables: words[:count], args: words[count:]}
}

// withEnv returns arguments that have env set the variables and become the program.
func (c call) withEnv() []string {
	var between []string
	if strings.Contains(c.args[0], "=") { // env would take ./lr=0.1/train for a variable
		between = []string{plainShell, "-c", `exec "$@"`, "sh"}
	}
	return slices.Concat([]string{"/usr/bin/env"}, c.variables, between, c.args)
}

// program returns the name of what is called, without its folder.
func (c call) program() string {
	if len(c.args) == 0 {
		return ""
	}
	return filepath.Base(c.args[0])
}

// wrappers run the command that follows them.
var wrappers = []string{"env", "exec", "nice", "nohup", "time"}

// unwrap returns the call that does the work: python, in `nohup python train.py`.
func (c call) unwrap() call {
	for slices.Contains(wrappers, c.program()) {
		inner := newCall(c.args[1:])
		if len(inner.args) == 0 || strings.HasPrefix(inner.args[0], "-") {
			break
		}
		c = call{variables: slices.Concat(c.variables, inner.variables), args: inner.args}
	}
	return c
}

func (c call) name() string {
	const maxName = 100
	name := c.program()
	if len(c.args) > 1 && looksLikeScript(c.args[1]) && known(c.args[1]) {
		name = filepath.Base(c.args[1])
	}
	return name[:min(len(name), maxName)]
}

func looksLikeScript(word string) bool {
	return slices.Contains([]string{".py", ".sh", ".R", ".jl", ".ipynb"}, filepath.Ext(word)) && !strings.ContainsAny(word, " =")
}

// builtins are bash's own commands.
var builtins = strings.Fields(`. : [ alias bg bind break builtin caller cd command compgen complete compopt continue
	declare dirs disown echo enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout
	mapfile popd printf pushd pwd read readarray readonly return set shift shopt source suspend test times trap true type
	typeset ulimit umask unalias unset wait`)

// is reports whether the call is one of these builtins.
func (c call) is(names ...string) bool { return len(c.args) > 0 && slices.Contains(names, c.args[0]) }

// setsUp reports whether the call only changes the shell that runs it.
func (c call) setsUp() bool {
	return len(c.args) == 0 || c.is("cd", "export", "set", "ulimit", "umask", "unset")
}
