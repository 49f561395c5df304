package history

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// No real list is longer than maxList, and each "{}" would take a whole struct.
	maxList = 1 << 13
	// maxDepth bounds the nesting under a key that is not known.
	maxDepth = 300
)

var errNotJSON = errors.New("not valid JSON")

// A decoder fills in a Snapshot by its JSON tags, many times faster than
// encoding/json. It stops at the first error.
type decoder struct {
	tokens
	want   string // what the bad value should have been
	badKey string // the one that has it
	// recent holds short strings by their hash. Each sample repeats nearly all
	// of those of the one before.
	recent [512]string
}

// A setter reads a value of the type that it was made for, or returns false.
type setter func(d *decoder, to reflect.Value) bool

var (
	setSnapshot = sync.OnceValue(func() setter { return setterFor(reflect.TypeFor[sampler.Snapshot]()) })
	decoders    = sync.Pool{New: func() any { return new(decoder) }}
	hashSeed    = maphash.MakeSeed()
)

func decodeSample(line []byte) (*sampler.Snapshot, error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.tokens, d.want, d.badKey = tokens{text: line}, "", ""
	s := new(sampler.Snapshot)
	switch {
	case setSnapshot()(d, reflect.ValueOf(s).Elem()) && d.atEnd():
		return s, nil
	case d.badKey == "":
		return nil, errNotJSON
	}
	return nil, fmt.Errorf("%q is not %s", d.badKey, d.want)
}

func setterFor(t reflect.Type) setter {
	switch t {
	case reflect.TypeFor[sampler.Reading]():
		return (*decoder).setReading
	case reflect.TypeFor[time.Time]():
		return (*decoder).setTime
	}
	switch t.Kind() {
	case reflect.Struct:
		return object(t)
	case reflect.Slice:
		return list(t)
	case reflect.Pointer:
		set := setterFor(t.Elem())
		return func(d *decoder, to reflect.Value) bool {
			to.Set(reflect.New(t.Elem()))
			return set(d, to.Elem())
		}
	case reflect.String:
		return (*decoder).setString
	case reflect.Bool:
		return scalar("true or false", (*tokens).bool, reflect.Value.SetBool)
	case reflect.Float64:
		return scalar("a number", (*tokens).float, reflect.Value.SetFloat)
	case reflect.Uint64:
		return scalar("a whole number", (*tokens).uint, reflect.Value.SetUint)
	default:
		return scalar("a whole number", (*tokens).int, reflect.Value.SetInt)
	}
}

func (d *decoder) setReading(to reflect.Value) bool {
	n, ok := d.float()
	*to.Addr().Interface().(*sampler.Reading) = sampler.Known(n)
	return d.check(ok, "a number")
}

func (d *decoder) setTime(to reflect.Value) bool {
	text, _ := d.string()
	return d.check(to.Addr().Interface().(*time.Time).UnmarshalText(text) == nil, "an RFC 3339 time")
}

func (d *decoder) setString(to reflect.Value) bool {
	text, ok := d.string()
	to.SetString(d.intern(text))
	return d.check(ok, "a string")
}

func (d *decoder) intern(text []byte) string {
	const maxLength = 64
	if len(text) > maxLength {
		return string(text)
	}
	recent := &d.recent[maphash.Bytes(hashSeed, text)%uint64(len(d.recent))]
	if *recent != string(text) {
		*recent = string(text)
	}
	return *recent
}

func scalar[T any](want string, read func(*tokens) (T, bool), set func(reflect.Value, T)) setter {
	return func(d *decoder, to reflect.Value) bool {
		value, ok := read(&d.tokens)
		set(to, value)
		return d.check(ok, want)
	}
}

// object skips the members that are null, and those that t does not have.
func object(t reflect.Type) setter {
	type member struct {
		key, written string
		index        int
		set          setter
	}
	var members []member
	for field := range t.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" {
			members = append(members, member{key, `"` + key + `":`, field.Index[0], setterFor(field.Type)})
		}
	}
	return func(d *decoder, to reflect.Value) bool {
		next := 0 // keys mostly come in the order of the fields
		ok := d.each('{', '}', func() bool {
			i := next
			if i == len(members) || !d.takeText(members[i].written) {
				key, ok := d.key()
				if i = slices.IndexFunc(members, func(m member) bool { return m.key == string(key) }); !ok || i < 0 {
					return ok && d.skip(maxDepth)
				}
			}
			m := &members[i]
			if next = i + 1; d.takeNull() || m.set(d, to.Field(m.index)) {
				return true
			}
			d.badKey = cmp.Or(d.badKey, m.key)
			return false
		})
		return d.check(ok, "a list of objects")
	}
}

func list(t reflect.Type) setter {
	set, short := setterFor(t.Elem()), fmt.Sprintf("a list of at most %d items", maxList)
	empty := reflect.MakeSlice(t, 0, 0) // not nil, which means unknown
	room := 1
	if t.Elem() == reflect.TypeFor[sampler.GPU]() {
		room = 8 // they are large, and to grow by steps would copy them often
	}
	return func(d *decoder, to reflect.Value) bool {
		to.Set(empty)
		ok := d.each('[', ']', func() bool {
			n := to.Len()
			to.Grow(max(room-n, 1))
			to.SetLen(n + 1)
			return d.check(n < maxList, short) && set(d, to.Index(n))
		})
		return d.check(ok, "a list")
	}
}

// check returns ok. If that is false, the error says what was wanted.
func (d *decoder) check(ok bool, want string) bool {
	if !ok && d.want == "" {
		d.want = want
	}
	return ok
}
