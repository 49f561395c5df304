package rules

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A builder turns a syntax tree into an Expr. It checks kinds itself, since
// expr's checker knows nothing of units, and lets through only what it checked.
type builder struct {
	*tree
	expr   *Expr
	fields []*field
	config *conf.Config

	reads    []*operand // by the formula being built
	item     kind       // of #, inside a predicate
	inWindow bool
}

// A term is a checked part of a formula.
type term struct {
	typed ast.Node // as parsed, for errors
	node  ast.Node // as expr will compile it
	kind  kind

	operand   *operand  // set if the term is nothing but an operand
	constants []literal // set if it is nothing but a literal, or a list of them
	sides     []term    // set if it is a comparison
}

func newBuilder(t *tree, subject Subject, fields []*field) *builder {
	// conf.New would also list expr's own functions, which only its checker looks up.
	config := &conf.Config{Optimize: true, ShortCircuit: true, Functions: addedFunctions}
	config.WithEnv(map[string]any{})
	return &builder{tree: t, expr: &Expr{subject: subject}, fields: fields, config: config}
}

var addedFunctions = conf.FunctionsTable{
	"finite":    {Name: "finite", Func: finite},
	"remainder": {Name: "remainder", Func: remainder},
}

// finite stops a program at NaN or an infinity. Compared, they would give
// false, which a "not" would turn into true.
func finite(args ...any) (any, error) {
	if n := args[0].(float64); math.IsNaN(n) || math.IsInf(n, 0) {
		return nil, errors.New("no result")
	}
	return args[0], nil
}

// remainder stands in for expr's %, which takes only integers.
func remainder(args ...any) (any, error) {
	return math.Mod(args[0].(float64), args[1].(float64)), nil
}

func call(name string, args ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: args}
}

func isJoint(operator string) bool { return operator == "and" || operator == "&&" || operator == "or" }

// condition splits n at its joints.
func (b *builder) condition(n ast.Node) (*condition, error) {
	inner, negated := n, false
	for not, ok := inner.(*ast.UnaryNode); ok && not.Operator == "not"; not, ok = inner.(*ast.UnaryNode) {
		inner, negated = not.Node, !negated
	}
	joint, ok := inner.(*ast.BinaryNode)
	if !ok || !isJoint(joint.Operator) {
		c, err := b.clause(inner)
		if err != nil {
			return nil, err
		}
		c.text, c.negated = b.text(n), negated
		b.expr.clauses = append(b.expr.clauses, c)
		return &condition{clause: c}, nil
	}
	left, err := b.condition(joint.Left)
	if err != nil {
		return nil, err
	}
	right, err := b.condition(joint.Right)
	return &condition{left: left, right: right, decisive: truthOf(joint.Operator == "or"), negated: negated}, err
}

func (b *builder) clause(n ast.Node) (*clause, error) {
	c := &clause{}
	if name, args, ok := asCall(n); ok && name == "known" {
		if len(args) != 1 {
			return nil, b.errorIn(n, "known takes one value, as in known(fan)")
		}
		n, c.presence = args[0], true
	}
	f, t, err := b.formula(n)
	if err != nil {
		return nil, err
	}
	c.formula = f
	if c.presence {
		return c, nil
	}
	if t.kind != kindBool {
		return nil, b.errorIn(n, "%s is %v, not a test; compare it with something", b.text(n), t.kind)
	}
	c.simple = t.operand != nil || len(f.operands) == 0
	for i, side := range t.sides {
		if other := t.sides[1-i]; side.operand != nil && side.kind.element() == 0 && other.constants != nil {
			c.simple, c.constants = true, other.constants
		}
	}
	return c, nil
}

// formula checks n and compiles it as a program of its own.
func (b *builder) formula(n ast.Node) (formula, term, error) {
	outer := b.reads
	b.reads = nil
	t, err := b.term(n)
	f := formula{operands: b.reads}
	b.reads = outer
	if err != nil || t.operand != nil {
		return f, t, err
	}
	if f.program, err = compiler.Compile(&parser.Tree{Node: t.node}, b.config); err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return f, t, b.errorIn(n, "cannot compile %s: %s", b.text(n), text.Line(reason))
	}
	return f, t, nil
}

func (b *builder) term(n ast.Node) (term, error) {
	t, err := b.bareTerm(n)
	if err != nil {
		return t, err
	}
	t.typed = n
	// A program is shorter when expr knows that a value is no pointer.
	switch {
	case t.kind.numeric():
		t.node.SetType(reflect.TypeFor[float64]())
	case t.kind == kindText:
		t.node.SetType(reflect.TypeFor[string]())
	}
	return t, nil
}

func (b *builder) bareTerm(n ast.Node) (term, error) {
	switch n := n.(type) {
	case *ast.FloatNode:
		return constant(b.token(n).literal()), nil
	case *ast.StringNode:
		return constant(literal{kindText, word(n.Value)}), nil
	case *ast.BoolNode:
		return constant(literal{kindBool, boolean(n.Value)}), nil
	case *ast.ArrayNode:
		return b.list(n)
	case *ast.IdentifierNode, *ast.MemberNode:
		return b.field(n)
	case *ast.PointerNode:
		if b.item != 0 && n.Name == "" {
			return term{node: &ast.PointerNode{}, kind: b.item}, nil
		}
	case *ast.UnaryNode:
		return b.unary(n)
	case *ast.BinaryNode:
		return b.binary(n)
	}
	if name, args, ok := asCall(n); ok {
		return b.function(n, name, args)
	}
	return term{}, b.errorIn(n, "a condition cannot use %s", b.text(n))
}

func constant(l literal) term {
	t := term{node: &ast.ConstantNode{Value: l.box(l.kind)}, kind: l.kind, constants: []literal{l}}
	if l.kind == kindText {
		t.node = &ast.StringNode{Value: l.text} // so that expr compiles a pattern once
	}
	return t
}

func (b *builder) list(n *ast.ArrayNode) (term, error) {
	t := term{kind: kindNumbers}
	var items []any
	for i, node := range n.Nodes {
		item, err := b.term(node)
		if err != nil {
			return t, err
		}
		if i == 0 && item.kind == kindText {
			t.kind = kindTexts
		}
		fits := item.kind == kindText && t.kind == kindTexts || item.kind.numeric() && t.kind == kindNumbers
		if item.constants == nil || !fits {
			return t, b.errorIn(node, "a list has either numbers or quoted text, written out")
		}
		t.constants, items = append(t.constants, item.constants[0]), append(items, item.constants[0].box(item.kind))
	}
	if items == nil {
		return t, b.errorIn(n, "the list is empty; to test for an empty one, write len(users) == 0")
	}
	t.node = &ast.ConstantNode{Value: items}
	return t, nil
}

func (b *builder) field(n ast.Node) (term, error) {
	name := strings.ReplaceAll(b.text(n), " ", "")
	if i := slices.IndexFunc(b.fields, func(f *field) bool { return f.name == name }); i >= 0 {
		return b.read(&operand{name: name, kind: b.fields[i].kind, field: b.fields[i]}), nil
	}
	return term{}, b.errorIn(n, "unknown field %q; %s", name, suggestField(name, b.expr.subject))
}

// read notes that the formula being built needs o.
func (b *builder) read(o *operand) term {
	if i := slices.IndexFunc(b.expr.operands, func(p *operand) bool { return p.name == o.name }); i >= 0 {
		o = b.expr.operands[i]
	} else {
		b.expr.operands = append(b.expr.operands, o)
	}
	if !slices.Contains(b.reads, o) {
		b.reads = append(b.reads, o)
	}
	return term{node: &ast.IdentifierNode{Value: o.name}, kind: o.kind, operand: o}
}
