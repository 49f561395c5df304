// Package sweep turns one submitted command into the jobs of a sweep, and reads
// the lists of job ids by which people name them.
package sweep

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// MaxMembers is the most jobs in a sweep.
const MaxMembers = 100_000

// indexName is the placeholder that --array fills.
const indexName = "index"

// Options are the flags that make a sweep. Given several, the sweep has every
// combination.
type Options struct {
	// Array is a list of indices: 1-8, 1,3,5-7, or 0-10:2.
	Array string
	// Params each name a placeholder and its values: lr=0.1,0.01.
	Params []string
	// Lines are shell commands, which take the place of the command.
	Lines []Line
	// Name and Output are filled in like the command.
	Name, Output string
}

// A Member is one job of a sweep.
type Member struct {
	// Args is the command, or with Lines the text of one line.
	Args []string
	// Line is that line's number.
	Line         int
	Name, Output string
	// Index is set with Array.
	Index  *int
	Values Values
}

// Expand returns the members in order: the last Param varies fastest, and Array
// faster still. With no options, the one member is the command as it is.
func Expand(command []string, o Options) ([]Member, error) {
	commands, err := commandsOf(command, o.Lines)
	if err != nil {
		return nil, err
	}
	params, err := parseParams(o.Params, commands)
	if err != nil {
		return nil, err
	}
	var indices []int
	if o.Array != "" {
		if indices, err = parseArray(o.Array); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(params, func(p param) bool { return p.name == indexName }) {
			return nil, errors.New("--array fills {index}; give the --param another name")
		}
		params = append(params, indexParam(indices))
	}
	points, err := gridSize(len(commands), params)
	if err != nil {
		return nil, err
	}
	if size := sweepBytes(commands, o, params, points); size > maxBytes {
		return nil, fmt.Errorf("the sweep's commands take %.0f MiB, %w", math.Ceil(size/(1<<20)), ErrTooLarge)
	}
	return expand(commands, o, params, indices, points), nil
}

func commandsOf(command []string, lines []Line) ([][]string, error) {
	switch {
	case len(lines) > 0 && len(command) > 0:
		return nil, errors.New("--from gives the commands; leave out the one after --")
	case len(command) > 0:
		return [][]string{command}, nil
	case len(lines) == 0:
		return nil, errors.New("there is no command; put one after --, or use --from")
	}
	commands := make([][]string, len(lines))
	for i, line := range lines {
		commands[i] = []string{line.Text}
	}
	return commands, nil
}

func indexParam(indices []int) param {
	p := param{indexName, make([]string, len(indices))}
	for i, index := range indices {
		p.values[i] = strconv.Itoa(index)
	}
	return p
}

func expand(commands [][]string, o Options, params []param, indices []int, points int) []Member {
	members := make([]Member, 0, len(commands)*points)
	for c, command := range commands {
		for point := range points {
			values := valuesAt(params, point)
			m := Member{Args: make([]string, len(command)), Name: values.Fill(o.Name), Output: values.Fill(o.Output), Values: values}
			if len(o.Lines) > 0 {
				m.Line = o.Lines[c].Number
			}
			if indices != nil {
				m.Index = new(indices[point%len(indices)])
			}
			for i, arg := range command {
				m.Args[i] = values.Fill(arg)
			}
			members = append(members, m)
		}
	}
	return members
}

// Values are what a member puts in place of {name}.
type Values []Value

// A Value is a placeholder's name, and the text for it.
type Value struct{ Name, Text string }

// valuesAt returns the grid's combination with this number.
func valuesAt(params []param, point int) Values {
	values := make(Values, len(params))
	for i, p := range slices.Backward(params) {
		values[i] = Value{p.name, p.values[point%len(p.values)]}
		point /= len(p.values)
	}
	return values
}

// Fill replaces each {name} in s that has a value. Other braces stay, as in
// JSON or awk, and what was put in is not filled again.
func (v Values) Fill(s string) string {
	if !strings.Contains(s, "{") {
		return s
	}
	var b strings.Builder
	done := 0
	for start, name := range placeholders(s) {
		if i := slices.IndexFunc(v, func(value Value) bool { return value.Name == name }); i >= 0 {
			b.WriteString(s[done:start])
			b.WriteString(v[i].Text)
			done = start + len(name) + len("{}")
		}
	}
	return b.String() + s[done:]
}

// Params returns the values that a job must keep for ValuesOf: all but that of its index.
func (m *Member) Params() (params []model.Param) {
	for _, v := range m.Values {
		if m.Index == nil || v.Name != indexName {
			params = append(params, model.Param{Name: v.Name, Text: model.Raw(v.Text)})
		}
	}
	return params
}

// ValuesOf returns those with which a job was made.
func ValuesOf(c *model.Command) (values Values) {
	for _, p := range c.Params {
		values = append(values, Value{p.Name, string(p.Text)})
	}
	if c.Index != nil {
		values = append(values, Value{indexName, strconv.Itoa(*c.Index)})
	}
	return values
}

// Unfilled returns the first {name} in s that has no value, or nothing.
func (v Values) Unfilled(s string) string {
	for _, name := range placeholders(s) {
		if !slices.ContainsFunc(v, func(value Value) bool { return value.Name == name }) {
			return "{" + name + "}"
		}
	}
	return ""
}
