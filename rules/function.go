package rules

import (
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

var functions = []string{"known", "avg_over", "max_over", "min_over", "abs", "min", "max", "len", "lower", "upper", "any", "all", "none"}

// asCall takes a call apart, whether or not expr has a built-in of that name.
func asCall(n ast.Node) (name string, args []ast.Node, ok bool) {
	switch n := n.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments, true
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return callee.Value, n.Arguments, true
		}
	}
	return "", nil, false
}

func (b *builder) function(n ast.Node, name string, args []ast.Node) (term, error) {
	var check func(n ast.Node, name string, args []ast.Node) (term, error)
	arity, example := 2, ""
	switch name {
	case "known":
		return term{}, b.errorIn(n, `known(x) is a test by itself; join it to others with "and" or "or"`)
	case "avg_over", "max_over", "min_over":
		check, example = b.window, "util, 5m"
	case "any", "all", "none":
		check, example = b.predicate, `users, # startsWith "guest"`
	case "min", "max":
		check, example = b.builtin, "util, fan"
	case "abs":
		check, arity, example = b.builtin, 1, "temp - 60"
	case "len", "lower", "upper":
		check, arity, example = b.builtin, 1, "name"
	default:
		return term{}, b.errorIn(n, "unknown function %q; %s", name, text.Suggest(name, functions))
	}
	if len(args) != arity {
		return term{}, b.errorIn(n, "%[1]s takes %[2]s, as in %[1]s(%[3]s)", name, text.Count(arity, "value"), example)
	}
	return check(n, name, args)
}

func (b *builder) builtin(_ ast.Node, name string, args []ast.Node) (t term, err error) {
	terms, node := make([]term, len(args)), &ast.BuiltinNode{Name: name}
	for i, arg := range args {
		if terms[i], err = b.term(arg); err != nil {
			return t, err
		}
		node.Arguments = append(node.Arguments, terms[i].node)
	}
	switch name {
	case "lower", "upper":
		return term{node: node, kind: kindText}, b.want(kindText, terms...)
	case "len":
		if terms[0].kind.element() == 0 {
			err = b.want(kindText, terms...)
		}
		return term{node: &ast.BuiltinNode{Name: "float", Arguments: []ast.Node{node}}, kind: kindNumber}, err
	}
	if err := b.want(kindNumber, terms...); err != nil {
		return t, err
	}
	k, err := b.common(terms[0], terms[len(terms)-1])
	return term{node: node, kind: k}, err
}

func (b *builder) predicate(n ast.Node, name string, args []ast.Node) (term, error) {
	if b.item != 0 {
		return term{}, b.errorIn(n, "%s cannot be used inside any, all or none", name)
	}
	list, err := b.term(args[0])
	if err != nil {
		return list, err
	}
	body, ok := args[1].(*ast.PredicateNode)
	if !ok || list.kind.element() == 0 {
		return list, b.errorIn(args[0], "%s is %v, where a list is needed", b.text(args[0]), list.kind)
	}
	b.item = list.kind.element()
	test, err := b.term(body.Node)
	b.item = 0
	if err != nil {
		return test, err
	}
	node := &ast.BuiltinNode{Name: name, Arguments: []ast.Node{list.node, &ast.PredicateNode{Node: test.node}}}
	return term{node: node, kind: kindBool}, b.want(kindBool, test)
}

func (b *builder) window(n ast.Node, name string, args []ast.Node) (term, error) {
	switch {
	case b.expr.subject == Event:
		return term{}, b.errorIn(n, "an event has no past for %s to look at", name)
	case b.inWindow || b.item != 0:
		return term{}, b.errorIn(n, "%s cannot be used inside a window, or inside any, all or none", name)
	}
	b.inWindow = true
	f, input, err := b.formula(args[0])
	b.inWindow = false
	if err != nil {
		return input, err
	}
	if !input.kind.numeric() {
		return input, b.errorIn(args[0], `%s is %v, but %s needs a number; to have a test hold for a time, use "for"`, b.text(args[0]), input.kind, name)
	}
	span, err := b.windowSpan(args[1])
	if err != nil {
		return input, err
	}
	o := &operand{name: b.text(n), kind: input.kind, window: &window{function: name, input: f, span: span}}
	if input.operand != nil {
		o.field = input.operand.field
	}
	return b.read(o), nil
}

func (b *builder) windowSpan(n ast.Node) (time.Duration, error) {
	span := b.token(n).literal()
	if span.kind != kindDuration {
		return 0, b.errorIn(n, "the length of a window is a duration with a unit, such as 90s or 5m")
	}
	d := time.Duration(span.number * float64(time.Second))
	if d < time.Millisecond || d > maxWindow {
		return 0, b.errorIn(n, "the length of a window is from 1ms to %s", units.FormatDuration(maxWindow))
	}
	return d, nil
}
