package rules

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A tree is expr's syntax tree, with the way back from a node to the source.
type tree struct {
	root   ast.Node
	source string
	tokens []token
	starts []int // of each token, in the runes that expr was given
}

func parse(source string) (*tree, error) {
	tokens, err := scan(source)
	if err != nil {
		return nil, err
	}
	t := &tree{source: source, tokens: tokens, starts: make([]int, len(tokens))}
	var spelt strings.Builder
	spelt.Grow(2 * len(source))
	runes := 0
	for i, token := range tokens {
		t.starts[i] = runes
		spelt.WriteString(token.text)
		spelt.WriteByte(' ')
		runes += utf8.RuneCountInString(token.text) + 1
	}
	parsed, err := parser.Parse(spelt.String())
	if err != nil {
		return nil, t.syntaxError(err)
	}
	t.root = parsed.Node
	return t, nil
}

// syntaxError words a complaint of expr's in terms of what was typed.
func (t *tree) syntaxError(err error) error {
	cause, ok := errors.AsType[*file.Error](err)
	if !ok {
		return errorAt(0, "%s", text.Line(err.Error()))
	}
	at := t.tokens[t.tokenAt(cause.From)]
	switch {
	case !strings.HasPrefix(cause.Message, "unexpected token"):
		return errorAt(at.from, "%s", text.Line(cause.Message))
	case at.from == at.to || cause.Message == "unexpected token EOF":
		return errorAt(at.to, "the condition is cut short: something must follow here")
	}
	return errorAt(at.from, `unexpected %q; a condition is tests such as util < 10, joined by "and" or "or"`, t.source[at.from:at.to])
}

func (t *tree) tokenAt(position int) int {
	i, exact := slices.BinarySearch(t.starts, position)
	if exact {
		return i
	}
	return max(i-1, 0)
}

// token returns the token that made a node: an operator, a name or a literal.
func (t *tree) token(n ast.Node) token { return t.tokens[t.tokenAt(n.Location().From)] }

// span returns the bytes of the source that a node and its children cover.
func (t *tree) span(n ast.Node) (from, to int) {
	first, last := len(t.tokens), 0
	// Only the edges are walked. In a < b < c two parents share b, so a whole
	// walk of nested chains would take exponential time.
	for edge := n; edge != nil; edge, _ = outerChildren(edge) {
		first = min(first, t.tokenAt(edge.Location().From))
	}
	for edge := n; edge != nil; _, edge = outerChildren(edge) {
		last = max(last, t.tokenAt(edge.Location().From))
	}
	// Brackets make no nodes: take in the partners of those that are covered.
	depth, lowest := 0, 0
	for _, token := range t.tokens[first : last+1] {
		depth += token.nesting()
		lowest = min(lowest, depth)
	}
	for open := depth - lowest; open > 0; open += t.tokens[last].nesting() {
		last++
	}
	for closed := -lowest; closed > 0; closed -= t.tokens[first].nesting() {
		first--
	}
	return t.tokens[first].from, t.tokens[last].to
}

// outerChildren returns the first and the last child of a node, if it has any.
func outerChildren(n ast.Node) (first, last ast.Node) {
	var children []ast.Node
	switch n := n.(type) {
	case *ast.UnaryNode:
		return n.Node, n.Node
	case *ast.PredicateNode:
		return n.Node, n.Node
	case *ast.BinaryNode:
		return n.Left, n.Right
	case *ast.MemberNode:
		return n.Node, n.Property
	case *ast.CallNode:
		children = append([]ast.Node{n.Callee}, n.Arguments...)
	case *ast.BuiltinNode:
		children = n.Arguments
	case *ast.ArrayNode:
		children = n.Nodes
	}
	if len(children) == 0 {
		return nil, nil
	}
	return children[0], children[len(children)-1]
}

func (t token) nesting() int {
	switch t.text {
	case "(", "[":
		return 1
	case ")", "]":
		return -1
	}
	return 0
}

var oneLine = strings.NewReplacer("\r", "", "\n", " ", "\t", " ")

// text returns a node as it was typed, made safe to show.
func (t *tree) text(n ast.Node) string {
	from, to := t.span(n)
	return text.Line(oneLine.Replace(t.source[from:to]))
}

// errorIn returns an error at the start of a node.
func (t *tree) errorIn(n ast.Node, format string, args ...any) error {
	from, _ := t.span(n)
	return errorAt(from, format, args...)
}
