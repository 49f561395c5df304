package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
)

// decodeScalar goes by the text as typed and not by YAML's guess at its type,
// so that a password 007 keeps its zeros and 1.9 is no whole number.
func (d *decoder) decodeScalar(v value, out reflect.Value, f field) {
	typed, ok := d.text(v, f)
	if !ok {
		return
	}
	if f.path && typed != "" {
		if typed, ok = d.path(v, typed); !ok {
			return
		}
	}
	parsed := reflect.New(out.Type()).Elem()
	switch err := parseScalar(typed, parsed); {
	case err != nil && strings.Contains(typed, ",") && f.Type != nil && f.Type.Kind() == reflect.Slice:
		d.failf(v.place(), "a list needs brackets: [%s]", v.node.Value)
	case err != nil:
		d.failf(v.place(), "%v", err)
	case belowMinimum(parsed, f):
		d.failf(v.place(), "%s must be at least %s", v.name(), f.min)
	default:
		out.Set(parsed)
	}
}

// text returns a scalar's text with its variables filled in.
func (d *decoder) text(v value, f field) (string, bool) {
	n := v.node
	switch {
	case isEmpty(n):
		d.checkEmpty(v)
	case n.Kind != yaml.ScalarNode && n.Style&yaml.FlowStyle != 0:
		d.failf(v.place(), "%s takes a single value, not %s; text that starts with a bracket needs quotes", v.name(), describe(n))
	case n.Kind != yaml.ScalarNode:
		d.failf(v.place(), "%s takes a single value, not %s", v.name(), describe(n))
	case n.Style == 0 && strings.IndexAny(n.Value, "“”‘’") == 0:
		d.failf(v.place(), `YAML does not accept curly quotes; type " or '`)
	default:
		d.noteSecret(v, f)
		if comment, at := d.source.comment(n); looksLikeText(comment) {
			d.warnf(at, "an unquoted # starts a comment, so %s ends here; put the value in quotes, or a space after the #", v.name())
		}
		return d.expand(v, f)
	}
	return "", false
}

// checkEmpty reports a value that is empty only because YAML swallowed it, as
// in `channel: #gpus`.
func (d *decoder) checkEmpty(v value) {
	comment, at := d.source.comment(v.node)
	switch {
	case v.node.Value != "":
	case v.node.Anchor != "":
		d.failf(v.place(), "an unquoted & starts an anchor; put the value in quotes")
	case looksLikeText(comment) && !strings.Contains(strings.TrimSpace(comment), " "):
		d.failf(at, "an unquoted # starts a comment, which leaves %s empty; put the value in quotes, or a space after the #", v.name())
	}
}

// looksLikeText reports a comment that starts as #1 or #gpus does.
func looksLikeText(comment string) bool {
	return len(comment) > 1 && !strings.ContainsAny(comment[1:2], "# \t")
}

func parseScalar(typed string, out reflect.Value) error {
	if noun, words := choices(out.Type()); words != nil {
		word := strings.ToLower(typed)
		if !slices.Contains(words, word) {
			return fmt.Errorf("unknown %s %q; %s", noun, typed, text.Suggest(typed, words))
		}
		out.SetString(word)
		return nil
	}
	switch {
	case out.Type() == reflect.TypeFor[time.Duration]():
		duration, err := units.ParseDuration(typed)
		out.SetInt(int64(duration))
		return err
	case out.CanFloat():
		size, err := units.ParseSize(typed)
		out.SetFloat(size)
		return err
	case out.CanInt():
		n, err := strconv.ParseUint(strings.TrimSpace(typed), 10, 31)
		if err != nil {
			return fmt.Errorf("%q is not a whole number from 0 to 2147483647", typed)
		}
		out.SetInt(int64(n))
	case out.Kind() == reflect.Bool:
		return parseBool(typed, out)
	default:
		out.SetString(typed)
	}
	return nil
}

func parseBool(typed string, out reflect.Value) error {
	switch strings.ToLower(strings.TrimSpace(typed)) {
	case "true", "yes", "on":
		out.SetBool(true)
	case "false", "no", "off":
		out.SetBool(false)
	default:
		return fmt.Errorf("%q is neither true nor false", typed)
	}
	return nil
}

// choices lists the words of a type that has only a few.
func choices(t reflect.Type) (noun string, words []string) {
	switch t {
	case reflect.TypeFor[rules.Subject]():
		return "subject", []string{string(rules.GPU), string(rules.Host), string(rules.Process), string(rules.Lease)}
	case reflect.TypeFor[event.Type]():
		for _, typ := range event.Types() {
			words = append(words, string(typ))
		}
		return "event type", words
	}
	return "", nil
}

func belowMinimum(v reflect.Value, f field) bool {
	if f.min == "" {
		return false
	}
	least := reflect.New(v.Type()).Elem()
	mustParse(f.min, least)
	if v.CanFloat() {
		return v.Float() < least.Float()
	}
	return v.Int() < least.Int()
}

// mustParse reads a value from a struct tag.
func mustParse(typed string, out reflect.Value) {
	if err := parseScalar(typed, out); err != nil {
		panic("config: bad struct tag: " + err.Error())
	}
}
