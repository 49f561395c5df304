package config

import (
	"reflect"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// A decoder fills structs from nodes, and goes on after a mistake.
type decoder struct {
	*findings
	source *source
	// config is filled in from the top, for later values to refer to.
	config *Config
	// sharedRedis says that store names a Redis, resolved or not.
	sharedRedis bool
	// ruleLines holds the line of each rule so far, by name.
	ruleLines map[string]int
	ruleCount int
}

// A checker is a struct with conditions that span its keys. It is asked once
// they are decoded; a key that failed to decode is left at its default.
type checker interface {
	check(d *decoder, s section)
}

// A custom type has a form that struct tags cannot describe.
type custom interface {
	decode(d *decoder, v value)
	schema(defs definitions) *schema
}

// A shorthand is a struct that may be written as the value of its main key.
type shorthand interface {
	mainKey() string
}

const unquotedBang = "YAML drops an unquoted ! and the word after it; put the whole value in quotes"

// problems counts what has gone wrong so far. Comparing it before and after a
// step keeps one mistake from being reported again as its consequences.
func (d *decoder) problems() int { return len(d.errors) + len(d.unresolved) }

func (d *decoder) decode(v value, out reflect.Value, f field) {
	if d.full() || d.tagged(v) {
		return
	}
	if c, ok := out.Addr().Interface().(custom); ok {
		c.decode(d, v)
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(v, out.Elem(), f)
	case reflect.Struct:
		d.decodeStruct(v, out)
	case reflect.Map:
		d.decodeMap(v, out)
	case reflect.Slice:
		if f.isCommand() {
			out.Set(reflect.ValueOf(d.command(v, f)))
		} else {
			d.decodeList(v, out, f)
		}
	default:
		d.decodeScalar(v, out, f)
	}
}

// tagged reports a value that starts with !, which YAML takes for a tag.
func (d *decoder) tagged(v value) bool {
	start := d.source.start(v.node)
	if v.node.Kind != yaml.ScalarNode || d.source.at(start) != '!' || v.node.Tag == "!!str" && d.source.at(start+1) == '!' {
		return false
	}
	d.failf(d.source.place(start), unquotedBang)
	return true
}

func (d *decoder) decodeStruct(v value, out reflect.Value) {
	s, ok := section{value: v}, true
	if short, is := out.Addr().Interface().(shorthand); is && v.node.Kind != yaml.MappingNode {
		s.entries = []entry{{v.child(short.mainKey(), v.node), v.place()}}
	} else {
		s, ok = d.section(v)
	}
	if ok {
		d.fill(s, out)
	}
}

// fill sets a struct from a section, which may also hold the other keys.
func (d *decoder) fill(s section, out reflect.Value, otherKeys ...string) {
	fields := fieldsOf(out.Type())
	d.refuseUnknown(s, append(keysOf(fields), otherKeys...))
	for _, f := range fields {
		target := out.FieldByIndex(f.Index)
		if f.byDefault != "" {
			mustParse(f.byDefault, target)
		}
		e, given := s.get(f.key)
		switch {
		case f.secret != "" && s.has(f.key+fileSuffix):
			d.readSecret(s, target, f)
		case given:
			d.decode(e.value, target, f)
		case target.Kind() == reflect.Struct: // for its defaults
			d.fill(section{value: s.child(f.key, s.node)}, target)
		}
	}
	if c, ok := out.Addr().Interface().(checker); ok && !d.full() {
		c.check(d, s)
	}
}

func (d *decoder) decodeMap(v value, out reflect.Value) {
	if v.node.Kind == yaml.SequenceNode && len(v.node.Content) == 0 {
		return
	}
	s, _ := d.section(v)
	out.Set(reflect.MakeMap(out.Type()))
	for _, e := range s.entries {
		d.checkName(e.name(), e.keyPlace)
		item := reflect.New(out.Type().Elem()).Elem()
		d.decode(e.value, item, field{})
		out.SetMapIndex(reflect.ValueOf(e.name()), item)
	}
}

func (d *decoder) decodeList(v value, out reflect.Value, f field) {
	if v.node.Kind == yaml.MappingNode && len(v.node.Content) == 0 {
		return
	}
	items := v.items()
	if limit, err := strconv.Atoi(f.max); err == nil && len(items) > limit {
		d.failf(items[limit].place(), "%d %s are over the limit of %d", len(items), v.name(), limit)
		return
	}
	list := reflect.Zero(out.Type())
	for _, item := range items {
		if isEmpty(item.node) {
			d.checkEmpty(item)
			continue
		}
		before := d.problems()
		next := reflect.New(out.Type().Elem()).Elem()
		d.decode(item, next, f)
		if d.problems() == before || next.Kind() == reflect.Struct {
			list = reflect.Append(list, next)
		}
	}
	if list.Len() > 0 {
		out.Set(list)
	}
}

// checkName refuses a name that could not be typed on a command line.
func (d *decoder) checkName(name string, at place) {
	const maxLength = 200
	switch {
	case strings.TrimSpace(name) == "":
		d.failf(at, "the name is empty")
	case strings.TrimSpace(name) != name || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
		d.failf(at, "the name %q has a control character, or a space at one end; remove it", name)
	case len([]rune(name)) > maxLength:
		d.failf(at, "the name is over the limit of %d characters", maxLength)
	}
}
