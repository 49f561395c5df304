package config

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A value is a node with the keys that lead to it.
type value struct {
	node *yaml.Node
	keys []string
}

func (v value) place() place { return placeOf(v.node) }

func (v value) name() string {
	if len(v.keys) == 0 {
		return "a config"
	}
	return v.keys[len(v.keys)-1]
}

func (v value) child(key string, n *yaml.Node) value {
	return value{dealias(n), append(slices.Clip(v.keys), key)}
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func emptyAt(at place) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: at.line, Column: at.column}
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// An entry is a key, where it stands, and its value.
type entry struct {
	value
	keyPlace place
}

// A section is a mapping whose merges are done and whose keys are distinct.
type section struct {
	value
	entries []entry
}

func (s section) get(key string) (entry, bool) {
	i := slices.IndexFunc(s.entries, func(e entry) bool { return e.name() == key })
	if i < 0 {
		return entry{}, false
	}
	return s.entries[i], true
}

// has reports whether the key is there with a value.
func (s section) has(key string) bool {
	e, ok := s.get(key)
	return ok && !isEmpty(e.node)
}

func (s section) hasSecret(key string) bool { return s.has(key) || s.has(key+fileSuffix) }

// at returns the place of a key's value, or else that of the section.
func (s section) at(key string) place {
	for _, key := range []string{key, key + fileSuffix} {
		if e, ok := s.get(key); ok {
			return e.place()
		}
	}
	return s.place()
}

// section reads a mapping. An empty value is one without keys.
func (d *decoder) section(v value) (section, bool) {
	s := section{value: v}
	if isEmpty(v.node) {
		return s, true
	}
	if v.node.Kind != yaml.MappingNode {
		d.failf(v.place(), "%s takes `key: value` pairs, not %s", v.name(), describe(v.node))
		return s, false
	}
	seen := make(map[string]place)
	var merged []entry
	for pair := range slices.Chunk(v.node.Content, 2) {
		key, at := dealias(pair[0]), placeOf(pair[0])
		switch first, repeated := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.failf(at, "a key must be a name, not %s", describe(key))
		case key.Tag == "!!merge":
			merged = append(merged, d.merge(value{dealias(pair[1]), v.keys})...)
		case repeated:
			d.failf(at, "key %q is repeated; join it with the one on line %d", key.Value, first.line)
		default:
			seen[key.Value] = at
			s.entries = append(s.entries, entry{v.child(key.Value, pair[1]), at})
		}
	}
	for _, e := range merged {
		if _, overridden := seen[e.name()]; !overridden {
			seen[e.name()] = e.keyPlace
			s.entries = append(s.entries, e)
		}
	}
	return s, true
}

// merge returns the entries that a << brings in.
func (d *decoder) merge(v value) []entry {
	var entries []entry
	for _, item := range v.items() {
		s, _ := d.section(item)
		entries = append(entries, s.entries...)
	}
	return entries
}

// items returns a list's items. A single value stands for a list of one.
func (v value) items() []value {
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, n := range v.node.Content {
		items[i] = value{dealias(n), v.keys}
	}
	return items
}

// itemPlaces returns a function that finds the first item that reads so, or else the list.
func (v value) itemPlaces() func(typed string) place {
	places := map[string]place{}
	if v.node != nil { // else its key is absent
		for _, item := range slices.Backward(v.items()) {
			places[item.node.Value] = item.place()
		}
	}
	return func(typed string) place { return cmp.Or(places[typed], v.place()) }
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case n.Kind == yaml.MappingNode:
		return "`key: value` pairs"
	case strings.Contains(n.Value, "："):
		return "text with a full-width colon (：); type a plain colon and a space"
	case strings.ContainsAny(n.Value, ":="):
		return "plain text; a key ends with a colon and a space"
	}
	return "a single value"
}

// refuseUnknown reports the keys that are not among known. A mistyped secret
// can end up in a key, so such keys are shown in part or not at all.
func (d *decoder) refuseUnknown(s section, known []string) {
	for _, e := range s.entries {
		key := e.name()
		if slices.Contains(known, key) || d.full() {
			continue
		}
		first, _ := utf8.DecodeRuneInString(key)
		name, _, _ := strings.Cut(key, " ")
		if end := strings.IndexAny(name, ":=："); end >= 0 {
			name = name[:end]
		}
		hint := text.Suggest(key, known)
		switch {
		case unicode.IsSpace(first):
			d.failf(e.keyPlace, "%s", badSpace(first))
		case name != key && slices.Contains(known, name) && isEmpty(e.node):
			d.failf(e.keyPlace, "key %q needs a colon and a space after it", name)
		case s.node.Style&yaml.FlowStyle != 0 && isEmpty(e.node):
			d.failf(e.keyPlace, "unknown key without a value; inside { } a comma ends a value, so put a list in [ ] and text in quotes")
		default:
			d.failf(e.keyPlace, "unknown key %q; %s", key, hint)
		}
	}
}
