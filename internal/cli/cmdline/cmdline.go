// Package cmdline turns what a person typed, as arguments or as a shell line,
// into the command that a job runs. It also points out what would keep that
// command from doing its work.
package cmdline

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A Command is ready to be run, with no further shell.
type Command struct {
	Args []string
	// Name is for all users to see, so it shows no argument but a script's name.
	Name string
	// Warnings are sentences for the person who typed it.
	Warnings []string
	// Script is the file that its first program runs, if that is clear and the file is
	// there. Digest is a hash of it.
	Script, Digest string

	program program
}

// A program is a name, and the PATH=… with which a command looks for it, if it has its own.
type program struct{ name, path string }

// A Parser reads commands that are to run in one folder and environment.
type Parser struct {
	// Shell runs lines: bash, or else a plain sh.
	Shell string
	// Remote means that the commands run on another host, whose files cannot be seen.
	Remote bool

	// inImage means that nobody can tell yet whether there is a bash.
	inImage bool
	dir     string
	env     []string
	lookups map[program]error
	// hints has an entry for each script that was looked for, empty if it is there.
	hints   map[string]string
	digests map[string]string
}

// NewParser returns a parser whose Shell is bash, if this host has one.
func NewParser(dir string, env []string) *Parser {
	p := &Parser{Shell: plainShell, dir: dir, env: env, lookups: map[program]error{}, hints: map[string]string{}, digests: map[string]string{}}
	for _, bash := range []string{"bash", "/bin/bash"} {
		if p.lookUp(program{name: bash}) == nil {
			p.Shell = bash
			break
		}
	}
	return p
}

// NewImageParser returns a parser for commands that run in a container.
func NewImageParser() *Parser { return &Parser{Shell: "bash", Remote: true, inImage: true} }

// Args reads a program and its arguments. Any NAME=value before them sets a variable.
func (p *Parser) Args(words []string) (Command, error) {
	c := newCall(words)
	if len(c.args) == 0 {
		name, _, _ := strings.Cut(words[len(words)-1], "=")
		return Command{}, fmt.Errorf("there is no command after %s=…; add one, or use --shell if this is a shell line", name)
	}
	command := Command{Args: words, Name: c.unwrap().name(), program: program{name: c.args[0]}}
	if len(c.variables) > 0 {
		command.Args = c.withEnv()
	}
	for _, variable := range c.variables {
		if strings.HasPrefix(variable, "PATH=") {
			command.program.path = variable
		}
	}
	command.Warnings = p.review([]call{c.unwrap()})
	command.Script, command.Digest = p.findScript([]call{c.unwrap()})
	if i := slices.IndexFunc(c.args, isOperator); i > 0 {
		command.Warnings = append(command.Warnings, fmt.Sprintf("no shell reads the command, so %q is passed to it as an argument; for a shell, use --shell -- 'LINE'", c.args[i]))
	}
	return command, nil
}

func isOperator(word string) bool {
	return slices.Contains([]string{">", ">>", "&>", "2>", "2>&1", "|", "&&", "&"}, word)
}

// Check returns an error if the command's program is missing, or cannot be run.
func (p *Parser) Check(c Command) error {
	if p.Remote {
		return nil
	}
	return p.lookUp(c.program)
}

func (p *Parser) lookUp(wanted program) error {
	err, done := p.lookups[wanted]
	if !done {
		env := p.env
		if wanted.path != "" {
			env = []string{wanted.path}
		}
		_, err = runner.LookPath(wanted.name, p.dir, env)
		p.lookups[wanted] = err
	}
	return err
}

// within returns a path as it is seen from dir. Unlike filepath.Join, it leaves
// ".." to the kernel, which knows of symbolic links.
func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}
