package rules

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Expr is a compiled condition. It is safe for concurrent use.
type Expr struct {
	subject  Subject
	root     *condition
	clauses  []*clause
	operands []*operand
}

// An Error is a mistake in the source of a condition.
type Error struct {
	// Offset counts the bytes of the source before the mistake.
	Offset  int
	Message string
}

// Error returns the message, without the place.
func (e *Error) Error() string { return e.Message }

func errorAt(offset int, format string, args ...any) error {
	return &Error{Offset: offset, Message: fmt.Sprintf(format, args...)}
}

// Compile checks a condition on a subject; the empty subject is [GPU]. A
// mistake in the source is returned as an [*Error].
func Compile(source string, subject Subject) (*Expr, error) {
	subject = cmp.Or(subject, GPU)
	fields := fieldsOf(subject)
	if fields == nil {
		return nil, fmt.Errorf("unknown subject %q; choose from gpu, host, process, lease, event", subject)
	}
	tree, err := parse(source)
	if err != nil {
		return nil, err
	}
	b := newBuilder(tree, subject, fields)
	if b.expr.root, err = b.condition(tree.root); err != nil {
		return nil, err
	}
	return b.expr, nil
}

// Match evaluates a condition on s.GPUs[gpu], or on the host if that is its
// subject. It remembers nothing, so windows are unknown. So is a condition on
// any other subject.
func (x *Expr) Match(s *sampler.Snapshot, gpu int) Truth {
	r, _ := spareRows.Get().(*row)
	if r == nil || r.subject != x.subject {
		r = newRow(x.subject)
	}
	defer spareRows.Put(r)
	switch {
	case s != nil && x.subject == Host:
		r.reset(source{snapshot: s, now: s.Time})
	case s != nil && x.subject == GPU && 0 <= gpu && gpu < len(s.GPUs):
		r.reset(source{snapshot: s, now: s.Time, gpu: &s.GPUs[gpu]})
	default:
		return Unknown
	}
	return x.eval(r)
}

// spareRows serves Match, for a new row costs many times more than a match.
var spareRows sync.Pool

// HasWindow reports whether a condition looks back over time, as avg does.
func (x *Expr) HasWindow() bool {
	return slices.ContainsFunc(x.operands, func(o *operand) bool { return o.window != nil })
}

func (x *Expr) eval(r *row) Truth {
	return x.root.fold(func(c *clause) Truth { return c.eval(r) })
}
