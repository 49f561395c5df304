package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxErrors bounds the work spent on a file that is no config at all.
const maxErrors = 500

// A place is a line and a column in characters, both counted from 1.
type place struct{ line, column int }

// A finding is one thing to say about a place in the file.
type finding struct {
	place
	message string
}

// findings holds all that there is to say about a file.
type findings struct {
	file       string
	errors     []finding
	warnings   []finding
	unresolved []unresolved
	// secrets are the places where a secret is written out.
	secrets []place
	// accounts are those that have limits.
	accounts []account
	// gpuOrder is the place of queue.gpu_order.
	gpuOrder place
	// expansions puts the variables back into what is said about a value. A
	// variable in the wrong place may well hold a secret.
	expansions map[place]*strings.Replacer
}

// An unresolved value is one whose variable or file is missing.
type unresolved struct {
	finding
	keys []string
	// variable is empty where something else is missing.
	variable string
}

func (f *findings) noteExpansion(v value, expanded string) {
	if typed := v.node.Value; expanded != typed {
		f.expansions[v.place()] = strings.NewReplacer(strconv.Quote(expanded), typed, strconv.Quote(strings.TrimSpace(expanded)), typed)
	}
}

func (f *findings) failf(at place, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if hide := f.expansions[at]; hide != nil {
		message = hide.Replace(message)
	}
	switch {
	case len(f.errors) < maxErrors:
		f.errors = append(f.errors, finding{at, message})
	case len(f.errors) == maxErrors:
		f.errors = append(f.errors, finding{at, fmt.Sprintf("stopped after %d errors", maxErrors)})
	}
}

func (f *findings) full() bool { return len(f.errors) > maxErrors }

func (f *findings) warnf(at place, format string, args ...any) {
	f.warnings = append(f.warnings, finding{at, fmt.Sprintf(format, args...)})
}

func (f *findings) where(at place) string { return fmt.Sprintf("%s:%d:%d", f.file, at.line, at.column) }

// lines words a list in the order of the file. A mistake that aliases lead to
// several times is told once.
func (f *findings) lines(list []finding, label string) []string {
	const maxLength, tail = 600, 200
	list = slices.Clone(list)
	slices.SortFunc(list, func(a, b finding) int {
		return cmp.Or(a.line-b.line, a.column-b.column, strings.Compare(a.message, b.message))
	})
	var lines []string
	for _, one := range slices.Compact(list) {
		message := one.message
		if runes := []rune(message); len(runes) > maxLength {
			// The end is kept, because it holds the way out.
			message = string(runes[:maxLength-tail]) + "…" + string(runes[len(runes)-tail:])
		}
		lines = append(lines, text.Line(f.where(one.place)+": "+label+message))
	}
	return lines
}

func (f *findings) join(list []finding) error {
	if len(list) == 0 {
		return nil
	}
	return errors.New(strings.Join(f.lines(list, ""), "\n"))
}

// Unresolved reports the values under these keys, such as "store" or
// "notifiers.mail", whose variable is not set or whose file cannot be read.
// Without keys it reports all. A command asks about the part that it uses, so
// that `status` works in a shell that lacks the mail password.
func (c *Config) Unresolved(keyPrefixes ...string) error {
	return c.findings.join(c.findings.missing(keyPrefixes))
}

// An unresolvedError tells of missing values, and of no mistake in the file.
type unresolvedError struct {
	error
	variables []string
}

// missingVariables lists those that err tells of.
func missingVariables(err error) []string {
	missing, _ := errors.AsType[unresolvedError](err)
	return missing.variables
}

func (f *findings) report(values []unresolved) error {
	if len(values) == 0 {
		return nil
	}
	var list []finding
	var variables []string
	for _, u := range values {
		list = append(list, u.finding)
		if u.variable != "" {
			variables = append(variables, u.variable)
		}
	}
	return unresolvedError{f.join(list), distinct(variables)}
}

func (f *findings) missing(keyPrefixes []string) []finding {
	var list []finding
	for _, u := range f.unresolved {
		if len(keyPrefixes) == 0 || slices.ContainsFunc(keyPrefixes, u.under) {
			list = append(list, u.finding)
		}
	}
	return list
}

// under compares whole keys, since a notifier's name may hold a dot.
func (u unresolved) under(prefix string) bool {
	for n := range u.keys {
		if strings.Join(u.keys[:n+1], ".") == prefix {
			return true
		}
	}
	return false
}
