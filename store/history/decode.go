package history

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// No real list is longer than maxList, and each "{}" would take a whole struct.
const maxList = 1 << 13

// A decoder fills in a Snapshot by its JSON tags, several times faster than
// encoding/json. It keeps the first error.
type decoder struct {
	key []byte // the one being decoded
	err error
}

// A setter decodes v into a value of the type that it was made for.
type setter func(d *decoder, to reflect.Value, v *fastjson.Value)

var setSnapshot = sync.OnceValue(func() setter { return setterFor(reflect.TypeFor[sampler.Snapshot]()) })

func decodeSample(v *fastjson.Value) (*sampler.Snapshot, error) {
	var d decoder
	s := new(sampler.Snapshot)
	setSnapshot()(&d, reflect.ValueOf(s).Elem(), v)
	return s, d.err
}

func setterFor(t reflect.Type) setter {
	switch {
	case t == reflect.TypeFor[sampler.Reading]():
		return scalar("a number", (*fastjson.Value).Float64, func(to reflect.Value, n float64) {
			*to.Addr().Interface().(*sampler.Reading) = sampler.Known(n)
		})
	case t == reflect.TypeFor[time.Time]():
		return func(d *decoder, to reflect.Value, v *fastjson.Value) {
			d.check(to.Addr().Interface().(*time.Time).UnmarshalText(v.GetStringBytes()) == nil, "an RFC 3339 time")
		}
	}
	switch t.Kind() {
	case reflect.Struct:
		return object(t)
	case reflect.Slice:
		return list(setterFor(t.Elem()))
	case reflect.Pointer:
		set := setterFor(t.Elem())
		return func(d *decoder, to reflect.Value, v *fastjson.Value) {
			to.Set(reflect.New(t.Elem()))
			set(d, to.Elem(), v)
		}
	case reflect.String:
		return scalar("a string", (*fastjson.Value).StringBytes, func(to reflect.Value, b []byte) { to.SetString(string(b)) })
	case reflect.Bool:
		return scalar("true or false", (*fastjson.Value).Bool, reflect.Value.SetBool)
	case reflect.Float64:
		return scalar("a number", (*fastjson.Value).Float64, reflect.Value.SetFloat)
	case reflect.Uint64:
		return scalar("a whole number", (*fastjson.Value).Uint64, reflect.Value.SetUint)
	default:
		return scalar("a whole number", (*fastjson.Value).Int64, reflect.Value.SetInt)
	}
}

func scalar[T any](want string, get func(*fastjson.Value) (T, error), set func(reflect.Value, T)) setter {
	return func(d *decoder, to reflect.Value, v *fastjson.Value) {
		value, err := get(v)
		d.check(err == nil, want)
		set(to, value)
	}
}

// object skips the members that are null, and those that t does not have.
func object(t reflect.Type) setter {
	type member struct {
		key   string
		index int
		set   setter
	}
	var members []member
	for field := range t.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" {
			members = append(members, member{key, field.Index[0], setterFor(field.Type)})
		}
	}
	return func(d *decoder, to reflect.Value, v *fastjson.Value) {
		o, err := v.Object()
		d.check(err == nil, "a list of objects")
		// Keys mostly come in the order of the fields, so each search starts where the last ended.
		next := 0
		o.Visit(func(key []byte, v *fastjson.Value) {
			for range members {
				m := &members[next]
				if next++; next == len(members) {
					next = 0
				}
				if m.key == string(key) {
					if d.key = key; v.Type() != fastjson.TypeNull {
						m.set(d, to.Field(m.index), v)
					}
					return
				}
			}
		})
	}
}

func list(set setter) setter {
	short := fmt.Sprintf("a list of at most %d items", maxList)
	return func(d *decoder, to reflect.Value, v *fastjson.Value) {
		items, err := v.Array()
		if d.check(err == nil, "a list") && d.check(len(items) <= maxList, short) {
			to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
			for i, item := range items {
				set(d, to.Index(i), item)
			}
		}
	}
}

// check returns ok. If that is false, the error says what was wanted.
func (d *decoder) check(ok bool, want string) bool {
	if !ok && d.err == nil {
		d.err = fmt.Errorf("%q is not %s", d.key, want)
	}
	return ok
}
