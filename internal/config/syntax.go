package config

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"
)

const (
	maxFileSize = 1 << 20
	// maxExpanded bounds the document with each alias written out.
	maxExpanded = 8 << 20
	maxDepth    = 32
	// maxExpressions bounds the length of all rules' expressions together. Each is
	// compiled and stepped by itself, so aliases must not buy more than a file holds.
	maxExpressions = maxFileSize
)

// parse returns the file's one document, once it is known to be safe to walk.
func (d *decoder) parse(data []byte) (root *yaml.Node, ok bool) {
	if len(data) > maxFileSize {
		d.failf(place{1, 1}, "the file is over the limit of 1 MiB")
		return nil, false
	}
	content := toUTF8(data)
	d.source = newSource(content)
	if !d.checkCharacters(content) {
		return nil, false
	}
	root = emptyAt(place{1, 1})
	for parser := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, d.measure(root, 0, &budget{maxExpanded, maxExpressions})
		case err != nil:
			d.explainSyntax(parser, err)
			return nil, false
		case isEmpty(document.Content[0]):
		case isEmpty(root):
			root = document.Content[0]
		default:
			d.failf(placeOf(&document), "a second document starts here; remove this --- and join the two")
		}
	}
}

// A budget is how many more bytes a document may expand to.
type budget struct{ all, expressions int }

// measure walks the document as the decoder will, aliases included, and gives
// up as soon as it proves too large or too deep.
func (d *decoder) measure(n *yaml.Node, depth int, left *budget) bool {
	const nodeSize = 8
	left.all -= nodeSize + len(n.Value)
	switch {
	case depth > maxDepth:
		d.failf(placeOf(n), "values and aliases nest beyond the limit of %d levels", maxDepth)
		return false
	case left.all < 0:
		d.failf(placeOf(n), "aliases expand the file beyond the limit of 8 MiB")
		return false
	case left.expressions < 0:
		d.failf(placeOf(n), "aliases expand the rules' expressions beyond the limit of 1 MiB; use fewer rules, or a shorter when")
		return false
	case n.Kind == yaml.AliasNode:
		return d.measure(n.Alias, depth+1, left)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && dealias(n.Content[i-1]).Value == "when" {
			left.expressions -= len(dealias(child).Value)
		}
		if !d.measure(child, depth+1, left) {
			return false
		}
	}
	return true
}

// explainSyntax rewords the parser's error in terms of what the author typed.
// It quotes nothing from the file, since the line may hold a secret.
func (d *decoder) explainSyntax(parser *yaml.Decoder, err error) {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, numbered := strings.CutPrefix(problem, "line "); numbered {
		_, problem, _ = strings.Cut(rest, ": ")
	}
	at, opened := mark(parser, "parser", "problem_mark"), mark(parser, "parser", "context_mark")
	if d.blameSpace(at.line) || d.blameSpace(max(at.line-1, 1)) {
		return
	}
	switch {
	case strings.HasPrefix(problem, "unknown anchor"):
		d.failf(mark(parser, "event", "start_mark"), "an unquoted * refers to an anchor, and none has this name; put the value in quotes")
	case strings.HasPrefix(problem, "exceeded max depth"):
		d.failf(at, "values and aliases nest beyond the limit of %d levels", maxDepth)
	case d.source.at(d.source.offset(opened)) == '!':
		d.failf(opened, unquotedBang)
	case strings.HasPrefix(d.source.from(d.source.offset(at)), "```"):
		d.failf(at, "``` is Markdown and not part of the config; remove this line")
	case problem == "could not find expected ':'":
		d.failf(opened, "this line is not `key: value`; a key ends with a colon (:) and a space")
	case problem == "found unexpected end of stream":
		d.failf(opened, "this quote is never closed")
	default:
		d.failf(at, "%s; %s", problem, d.syntaxHint(problem, at, opened))
	}
}

func (d *decoder) syntaxHint(problem string, at, opened place) string {
	offset := d.source.offset(at)
	before := strings.TrimSpace(string(d.source.runes[d.source.offset(place{at.line, 1}):offset]))
	switch {
	case d.source.at(offset) == '\t':
		return "replace this tab with a space"
	case strings.HasSuffix(before, "$"):
		return `inside { } or [ ], put "${NAME}" in quotes`
	case strings.HasSuffix(before, `"`), strings.HasSuffix(before, "'"):
		return "a value that starts with a quote must end with it: put all of it in the other kind of quotes"
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return `between double quotes \ starts an escape: use single quotes`
	case strings.Contains(problem, "expected ','"):
		return fmt.Sprintf("the bracket at %d:%d is not closed, or a value in it needs quotes", opened.line, opened.column)
	case before == "":
		return "check that this line is indented like its neighbours, and that brackets above it are closed"
	case strings.HasPrefix(problem, "mapping values"):
		return `check this line's indentation and the colon on the line above, or put a value that holds ": " in quotes`
	}
	return "put the value in quotes"
}

// blameSpace reports a space on this line that looks like the one YAML needs
// and is not: in the indentation, or after a key.
func (d *decoder) blameSpace(line int) bool {
	indenting, previous := true, rune(0)
	for i, r := range []rune(d.source.from(d.source.offset(place{line, 1}))) {
		indenting = indenting && unicode.IsSpace(r)
		if indenting && r != ' ' || previous == ':' && unicode.IsSpace(r) && !isBlank(r) {
			d.failf(place{line, i + 1}, "%s", badSpace(r))
			return true
		}
		previous = r
	}
	return false
}

func badSpace(r rune) string {
	if r == '\t' {
		return "a tab cannot indent YAML; use spaces"
	}
	return fmt.Sprintf("YAML reads the special space %U as a letter; use a plain space", r)
}

// mark reads a position out of the parser. Its errors carry no column, and
// often the line of the enclosing block; the true place is in unexported
// fields, which the tests of syntax errors pin.
func mark(parser *yaml.Decoder, owner, name string) place {
	m := reflect.ValueOf(parser).Elem().FieldByName("parser").Elem().FieldByName(owner).FieldByName(name)
	return place{int(m.FieldByName("line").Int()) + 1, int(m.FieldByName("column").Int()) + 1}
}
