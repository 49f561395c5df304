package cmdline

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

const (
	plainShell = "/bin/sh"
	bashIfAny  = `command -v bash >/dev/null && exec bash --norc -c "$1"; exec sh -c "$1"`
)

// A script is a parsed shell line.
type script struct {
	*syntax.File
	source string
}

// Line reads a shell line, and refuses one that the shell could not read.
func (p *Parser) Line(line string) (Command, error) {
	s, err := parse(line, p.Shell)
	if err != nil {
		return Command{}, err
	}
	command := Command{Name: filepath.Base(p.Shell), program: program{name: p.Shell}}
	last := s.Stmts[len(s.Stmts)-1]
	if last.Background {
		last.Background = false
		at := last.Semicolon.Offset()
		last.Semicolon = syntax.Pos{}
		line = line[:at] + " " + line[at+1:]
		if end := last.End().Offset(); strings.TrimSpace(line[end:]) == "" {
			line = line[:end]
		}
		command.Warnings = append(command.Warnings, "the trailing & was dropped, because a job ends when its command exits")
	}
	if end := s.lastCall(); end != nil && s.endsWithLastCall() && p.replacesShell(s.call(end)) {
		at := end.Args[0].Pos().Offset()
		line = line[:at] + "exec " + line[at:]
	}
	command.Args = []string{p.Shell, "-c", line}
	if p.inImage {
		command.Args = []string{plainShell, "-c", bashIfAny, "sh", line}
	} else if p.Shell != plainShell {
		// Started through ssh, bash would read ~/.bashrc, which may pick other GPUs.
		command.Args = slices.Insert(command.Args, 1, "--norc")
	}

	calls := s.calls()
	command.Script, command.Digest = p.findScript(calls)
	if i := slices.IndexFunc(calls, func(c call) bool { return len(c.args) > 0 && !c.is(builtins...) }); i >= 0 && known(calls[i].name()) {
		command.Name = calls[i].name()
	}
	command.Warnings = append(command.Warnings, p.reviewScript(s, p.Shell)...)
	if len(calls) > 0 && !slices.ContainsFunc(calls, func(c call) bool { return !c.setsUp() }) {
		command.Warnings = append(command.Warnings, "this runs no program, and each job has a shell of its own; put it on the line that needs it, with &&")
	}
	return command, nil
}

func parse(line, shell string) (script, error) {
	language := syntax.LangPOSIX
	if filepath.Base(shell) == "bash" {
		language = syntax.LangBash
	}
	source := maskInvalidBytes(line)
	file, err := syntax.NewParser(syntax.Variant(language)).Parse(strings.NewReader(source), "")
	if mistake, ok := errors.AsType[syntax.ParseError](err); ok {
		return script{}, fmt.Errorf("syntax error at column %d: %s", mistake.Pos.Col(), mistake.Text)
	}
	if foreign, ok := errors.AsType[syntax.LangError](err); ok {
		return script{}, fmt.Errorf("syntax error at column %d: %s, which runs shell lines here, does not know %s", foreign.Pos.Col(), shell, foreign.Feature)
	}
	if err == nil && len(file.Stmts) == 0 {
		err = errors.New("there is no command in the shell line")
	}
	return script{file, source}, err
}

// maskInvalidBytes makes a line UTF-8, as the parser needs and a path need not
// be, and keeps every offset.
func maskInvalidBytes(line string) string {
	if utf8.ValidString(line) {
		return line
	}
	masked := []byte(line)
	for i, r := range line {
		if r == utf8.RuneError && !strings.HasPrefix(line[i:], string(utf8.RuneError)) {
			masked[i] = unknown[0]
		}
	}
	return string(masked)
}

// lastCall returns the simple command whose exit status is the script's, if there is one.
func (s script) lastCall() *syntax.CallExpr {
	for stmt := s.Stmts[len(s.Stmts)-1]; !stmt.Negated; {
		list, ok := stmt.Cmd.(*syntax.BinaryCmd)
		if !ok || list.Op != syntax.AndStmt && list.Op != syntax.OrStmt {
			last, _ := stmt.Cmd.(*syntax.CallExpr)
			return last
		}
		stmt = list.Y
	}
	return nil
}

// endsWithLastCall reports whether the shell is sure to have nothing left to do
// by then: no trap, no function to call and no other child.
func (s script) endsWithLastCall() bool {
	for node := range syntax.Preorder(s.File) {
		switch node.(type) {
		case *syntax.FuncDecl, *syntax.CoprocClause:
			return false
		}
	}
	return !s.hasBackground() && !slices.ContainsFunc(s.calls(), func(c call) bool { return c.is("source", ".", "eval", "trap") })
}

// replacesShell reports whether exec leaves a call's meaning as it is.
func (p *Parser) replacesShell(c call) bool {
	// As the leader of the job's process group, setsid would fork and exit at once.
	if len(c.args) == 0 || c.is(builtins...) || c.unwrap().program() == "setsid" {
		return false
	}
	name := c.args[0]
	exportedFunction := func(entry string) bool {
		rest, ok := strings.CutPrefix(entry, "BASH_FUNC_")
		return ok && strings.HasPrefix(rest, name+"%%=")
	}
	return strings.Contains(name, "/") || p.lookUp(program{name: name}) == nil && !slices.ContainsFunc(p.env, exportedFunction)
}

func (s script) hasBackground() bool {
	for node := range syntax.Preorder(s.File) {
		if stmt, ok := node.(*syntax.Stmt); ok && stmt.Background {
			return true
		}
	}
	return false
}

// calls returns all the simple commands, unwrapped, in the order of the text.
func (s script) calls() []call {
	var calls []call
	for node := range syntax.Preorder(s.File) {
		switch node := node.(type) {
		case *syntax.CallExpr:
			c := s.call(node).unwrap()
			if c.is("export") { // a plain sh has no clause for it
				c.variables = append(c.variables, c.args[1:]...)
			}
			calls = append(calls, c)
		case *syntax.DeclClause:
			calls = append(calls, call{variables: s.variables(node.Args), args: []string{node.Variant.Value}})
		}
	}
	return calls
}

func (s script) call(expr *syntax.CallExpr) call {
	c := call{variables: s.variables(expr.Assigns)}
	for _, word := range expr.Args {
		c.args = append(c.args, s.text(word.Parts))
	}
	return c
}

func (s script) variables(assigns []*syntax.Assign) []string {
	var variables []string
	for _, a := range assigns {
		if a.Name != nil && a.Value != nil {
			variables = append(variables, a.Name.Value+"="+s.text(a.Value.Parts))
		}
	}
	return variables
}

// text returns a word without its quotes. What the shell would expand stays as
// it was written, after the mark unknown.
func (s script) text(parts []syntax.WordPart) string {
	var b strings.Builder
	for _, part := range parts {
		if literal, ok := part.(*syntax.Lit); ok && !strings.ContainsAny(literal.Value, `\*?[{~`) {
			b.WriteString(literal.Value)
		} else if single, ok := part.(*syntax.SglQuoted); ok && !single.Dollar {
			b.WriteString(single.Value)
		} else if double, ok := part.(*syntax.DblQuoted); ok {
			b.WriteString(s.text(double.Parts))
		} else {
			b.WriteString(unknown + s.source[part.Pos().Offset():part.End().Offset()])
		}
	}
	return b.String()
}
