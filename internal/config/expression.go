package config

import (
	"errors"
	"strings"

	"github.com/gpuwatch/gpuwatch/rules"
)

// compile checks an expression, and reports a mistake at its own column.
func (d *decoder) compile(v value, source string, subject rules.Subject) *rules.Expr {
	expr, err := rules.Compile(source, subject)
	if comment, at := d.source.comment(v.node); comment != "" && (err != nil && leftOpen(source) || readsOn(source, comment, subject)) {
		d.failf(at, "an unquoted # starts a comment, which cuts the expression short; put all of it in quotes, or the comment on a line of its own")
	} else if err != nil {
		at = v.place()
		if mistake, ok := errors.AsType[*rules.Error](err); ok && source == v.node.Value {
			at = d.source.place(d.source.locate(v.node, mistake.Offset))
		}
		d.failf(at, "%v", err)
	}
	return expr
}

// leftOpen reports an expression that ends inside a string or a bracket.
func leftOpen(source string) bool {
	count := func(s string) int { return strings.Count(source, s) }
	return count(`"`)%2 == 1 || count(`'`)%2 == 1 || count("(") > count(")")
}

// readsOn tells a remark from a comment that seems to be the rest of the expression.
func readsOn(source, comment string, subject rules.Subject) bool {
	rest := strings.TrimSpace(strings.TrimLeft(comment, "#"))
	if !strings.Contains(rest, " ") {
		return false
	}
	_, err := rules.Compile(source+" "+rest, subject)
	return err == nil
}
