package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/notify"
)

const (
	maxMessageSize = 64 << 10
	maxSteps       = 100_000
)

// template parses a template and tries it on an event, so that a misspelt
// field is found now and not on the night that the message matters.
func (d *decoder) template(s section, key, source string) *template.Template {
	if source == "" {
		return nil
	}
	t, err := template.New(key).Parse(source)
	if err == nil {
		for _, part := range t.Templates() {
			meter(part.Root)
		}
		_, err = render(t, trialView(), "")
	}
	if err != nil {
		e, _ := s.get(key)
		index, message := explainTemplate(source, key, err)
		at := e.place()
		if source == e.node.Value {
			at = d.source.place(d.source.locate(e.node, index))
		}
		d.failf(at, "in the template: %s", message)
	}
	return t
}

// render returns fallback if there is no template, or no use in its result.
func render(t *template.Template, data view, fallback string) (string, error) {
	if t == nil {
		return fallback, nil
	}
	var out boundedText
	if err := t.Execute(&out, data); err != nil {
		return fallback, err
	}
	if result := strings.TrimSpace(out.String()); result != "" {
		return result, nil
	}
	return fallback, nil
}

// meter starts each block with a write of nothing. Templates have no time
// limit, and this lets the writer stop a loop that prints nothing.
func meter(block *parse.ListNode) {
	if block == nil {
		return
	}
	for _, node := range block.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		meter(branch.List)
		meter(branch.ElseList)
	}
	block.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, block.Nodes...)
}

// A boundedText refuses to grow, or to be written to, without end.
type boundedText struct {
	strings.Builder
	steps int
}

func (b *boundedText) Write(p []byte) (int, error) {
	if b.Len()+len(p) > maxMessageSize {
		return 0, errors.New("the text is over the limit of 64 KiB")
	}
	if b.steps++; b.steps > maxSteps {
		return 0, fmt.Errorf("it takes more than the limit of %d steps", maxSteps)
	}
	return b.Builder.Write(p)
}

// explainTemplate splits "template: KEY:LINE[:COLUMN]: MESSAGE" into an index
// in source and a message with a hint.
func explainTemplate(source, key string, err error) (index int, message string) {
	rest, positioned := strings.CutPrefix(err.Error(), "template: "+key+":")
	if !positioned {
		return 0, rest
	}
	position, message, _ := strings.Cut(rest, ": ")
	lineText, columnText, _ := strings.Cut(position, ":")
	line, _ := strconv.Atoi(lineText)
	index, _ = strconv.Atoi(columnText)
	for i, earlier := range strings.SplitAfter(source, "\n") {
		if i+1 < line {
			index += len(earlier)
		}
	}
	var name, owner string
	if _, cause, found := strings.Cut(message, "can't evaluate field "); found {
		name, owner, _ = strings.Cut(cause, " in type ")
		return index, fmt.Sprintf("unknown field %q; %s", name, text.Suggest(name, viewFields(owner)))
	}
	if _, err := fmt.Sscanf(message, "function %q not defined", &name); err == nil {
		return index, message + "; a field starts with a dot and a capital, as in {{.Host}}"
	}
	return index, strings.TrimPrefix(message, fmt.Sprintf("executing %q ", key))
}

// viewFields lists the fields of the view that has this type name.
func viewFields(typeName string) []string {
	var names []string
	for _, t := range []reflect.Type{reflect.TypeFor[view](), reflect.TypeFor[gpuView](), reflect.TypeFor[processView]()} {
		if t.String() == typeName {
			for f := range t.Fields() {
				names = append(names, f.Name)
			}
		}
	}
	return names
}

// trialView has every field set, so that a template's branches are taken.
var trialView = sync.OnceValue(func() view {
	now := time.Now()
	e := event.Event{
		Type: event.RuleFired, ID: "0123456789abcdef", Time: now, Host: "gpu01", Message: "trial",
		Rule: "trial", Job: 1, User: "alice", Lease: "1", Since: now.Add(-time.Minute), ExitCode: new(1),
	}
	for i := range 16 {
		e.GPUs = append(e.GPUs, i)
		e.Cards = append(e.Cards, event.Card{Index: i, UUID: "GPU-0", Name: "GPU", Util: new(1.0), MemoryFree: new(1.0), MemoryTotal: new(2.0), Temp: new(1.0)})
		e.Processes = append(e.Processes, event.Process{PID: 1, User: "alice", Command: "python", GPU: i, Memory: new(1.0)})
	}
	return newView(notify.Compose(e))
})
