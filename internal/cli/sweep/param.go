package sweep

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// A param is one axis of a grid.
type param struct {
	name   string
	values []string
}

func parseParams(flags []string, commands [][]string) ([]param, error) {
	var params []param
	for _, flag := range flags {
		p, err := parseParam(flag)
		switch {
		case err != nil:
			return nil, err
		case slices.ContainsFunc(params, func(other param) bool { return other.name == p.name }):
			return nil, fmt.Errorf("--param %s is given twice; put all its values in one list", p.name)
		case !uses(commands, p.name):
			return nil, fmt.Errorf("--param %[1]s is not used; write {%[1]s} in the command where its value belongs", p.name)
		}
		params = append(params, p)
	}
	return params, nil
}

func parseParam(flag string) (param, error) {
	name, list, ok := strings.Cut(flag, "=")
	p := param{name: strings.TrimSpace(name)}
	if !ok || p.name == "" || strings.ContainsFunc(p.name, endsName) {
		return p, fmt.Errorf("--param %q is not NAME=VALUE,…; write one such as lr=0.1,0.01", flag)
	}
	for value := range strings.SplitSeq(list, ",") {
		if value = strings.TrimSpace(value); value == "" {
			return p, fmt.Errorf("--param %q has an empty value; look for an extra comma, or a space after one", flag)
		}
		p.values = append(p.values, value)
	}
	return p, nil
}

func uses(commands [][]string, name string) bool {
	placeholder := "{" + name + "}"
	return slices.ContainsFunc(commands, func(args []string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, placeholder) })
	})
}

func endsName(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("_-.", r)
}

// placeholders yields the offset and the name of each {name} in s. ${name} is the shell's.
func placeholders(s string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start := range len(s) {
			if s[start] != '{' || start > 0 && s[start-1] == '$' {
				continue
			}
			rest := s[start+1:]
			if end := strings.IndexFunc(rest, endsName); end > 0 && rest[end] == '}' && !yield(start, rest[:end]) {
				return
			}
		}
	}
}
