package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// reviewScript returns the warnings about a line for this shell.
func (p *Parser) reviewScript(s script, shell string) []string {
	calls := s.calls()
	has := func(builtin string) bool {
		return slices.ContainsFunc(calls, func(c call) bool { return c.is(builtin) })
	}
	warnings := p.review(calls)
	if s.hasBackground() && !has("wait") {
		warnings = append(warnings, "what & puts in the background is ended when the rest of the line is done; to let it finish, add `wait`")
	}
	if filepath.Base(shell) == "sh" && has("source") {
		warnings = append(warnings, "sh may not know `source`; write a dot in its place")
	}
	return warnings
}

// review returns the warnings about calls that run one after the other.
func (p *Parser) review(calls []call) []string {
	var warnings []string
	if slices.ContainsFunc(calls, call.picksGPUs) {
		warnings = append(warnings, "the command sets CUDA_VISIBLE_DEVICES, so it may use GPUs that were not given to it; leave that out, and use --gpu-ids to choose GPUs")
	}
	for _, c := range calls {
		warnings = append(warnings, c.reviewContainer()...)
	}
	if len(calls) == 1 && len(calls[0].args) > 2 && calls[0].args[1] == "-c" && known(calls[0].args[2]) {
		if shell := calls[0].program(); shell == "sh" || shell == "bash" {
			if s, err := parse(calls[0].args[2], "bash"); err == nil {
				return append(warnings, p.reviewScript(s, shell)...)
			}
		}
	}
	if !p.Remote {
		warnings = append(warnings, p.missingScripts(calls)...)
	}
	return warnings
}

// picksGPUs reports whether the call names GPUs without regard to those it is given.
func (c call) picksGPUs() bool {
	return slices.ContainsFunc(c.variables, func(variable string) bool {
		value, ok := strings.CutPrefix(variable, "CUDA_VISIBLE_DEVICES=")
		hidesAll := value == "" || value == "-1"
		return ok && !hidesAll && !strings.Contains(value, "CUDA_VISIBLE_DEVICES") && !strings.Contains(value, "GPUWATCH_GPU_UUIDS")
	})
}

// missingScripts looks as far as the first program, which may make what later ones need.
func (p *Parser) missingScripts(calls []call) []string {
	var warnings []string
	dir := p.dir
	for _, c := range calls {
		if name, ok := c.script(); ok && p.hint(dir, name) != "" {
			warnings = append(warnings, fmt.Sprintf("%s will not find %q; %s", c.program(), name, p.hint(dir, name)))
		}
		switch {
		case c.is("cd") && len(c.args) == 2 && known(c.args[1]) && c.args[1] != "-":
			dir = within(dir, c.args[1])
		case c.is("cd") || !c.setsUp() && !c.is("source", "."):
			return warnings
		}
	}
	return warnings
}

// lacks reports whether a script is neither in dir nor, where shells also look, on the PATH.
func (p *Parser) lacks(dir, name string) bool {
	folders := []string{dir}
	for _, entry := range p.env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok && !strings.Contains(name, "/") && filepath.Ext(name) != ".py" {
			folders = append(folders, filepath.SplitList(path)...)
		}
	}
	return !slices.ContainsFunc(folders, func(folder string) bool {
		_, err := os.Stat(within(folder, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// hint returns the way out for a missing script, and nothing for one that is there.
func (p *Parser) hint(dir, name string) string {
	const maxGuesses = 100 // each reads a folder, and a sweep may name 100,000 scripts
	path := within(dir, name)
	hint, done := p.hints[path]
	if !done && p.lacks(dir, name) {
		hint = "check its path"
		if len(p.hints) < maxGuesses {
			hint = cmp.Or(guess(path), hint)
		}
	}
	p.hints[path] = hint
	return hint
}

// guess asks about a file beside path with nearly its name, if there is one.
func guess(path string) string {
	const maxFiles = 1000 // a data set's folder is not worth the wait
	dir, name := filepath.Split(path)
	folder, err := os.Open(dir)
	if err != nil {
		return ""
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxFiles)
	if closest, ok := text.Closest(name, names); ok {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return ""
}

// interpreters lists the programs that run a script, each with the short options
// after which it runs none.
var interpreters = map[string]string{
	"python": "cm", "pypy": "cm", "ipython": "cm", "torchrun": "m", "deepspeed": "", "accelerate": "m",
	"sh": "cs", "bash": "cs", "zsh": "cs", "source": "", ".": "", "Rscript": "e", "julia": "eEm", "perl": "eE", "node": "ep",
}

// script returns the file that an interpreter is to run, where that is clear.
func (c call) script() (string, bool) {
	program := c.program()
	if program != "." {
		program = strings.TrimRight(program, "0123456789.") // python3.12
	}
	noScript, ok := interpreters[program]
	if !ok {
		return "", false
	}
	args := c.args[1:]
	if program == "accelerate" {
		if len(args) == 0 || args[0] != "launch" {
			return "", false
		}
		args = args[1:]
	}
	for i, arg := range args {
		long, short := strings.HasPrefix(arg, "--"), strings.HasPrefix(arg, "-")
		switch {
		case !known(arg) || arg == "-" || arg == "--module" || !long && short && strings.ContainsAny(arg, noScript):
			return "", false
		case short:
		case i == 0 || looksLikeScript(arg):
			return arg, true
		case !strings.HasPrefix(args[i-1], "-"): // else it may be that option's value
			return "", false
		}
	}
	return "", false
}
