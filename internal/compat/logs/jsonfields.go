package logs

import (
	"fmt"
	"time"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// jsonFields reads the values of other loggers' JSON, whose types vary from one
// version to the next. It keeps the first error.
type jsonFields struct{ err error }

func (f *jsonFields) fail(key string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("%s: %w", key, err)
	}
}

// reading takes a number, or a string that holds one.
func (f *jsonFields) reading(v *fastjson.Value, key string, q quantity) sampler.Reading {
	if v = v.Get(key); v == nil {
		return sampler.Reading{}
	}
	if v.Type() == fastjson.TypeNumber {
		if n, err := v.Float64(); err == nil && q.inRange(n) {
			return sampler.Known(n)
		}
	}
	r, err := q.read(literal(v))
	f.fail(key, err)
	return r
}

// integer returns fallback for a missing value.
func (f *jsonFields) integer(v *fastjson.Value, key string, q quantity, fallback int) int {
	if n, ok := f.reading(v, key, q).Get(); ok {
		return int(n)
	}
	return fallback
}

func (f *jsonFields) time(v *fastjson.Value, key string, c *clock) time.Time {
	t, err := c.read(literal(v.Get(key)))
	f.fail(key, err)
	return t
}

// gpus returns a sample's list of GPUs.
func (f *jsonFields) gpus(v *fastjson.Value, key string) []*fastjson.Value {
	list, ok := objectList(v, key, maxGPUs)
	if !ok {
		f.fail(key, fmt.Errorf("not a list of at most %d objects", maxGPUs))
	}
	return list
}

func objectList(v *fastjson.Value, key string, limit int) ([]*fastjson.Value, bool) {
	if v = v.Get(key); v == nil {
		return nil, false
	}
	list, err := v.Array()
	if err != nil || len(list) > limit {
		return nil, false
	}
	for _, item := range list {
		if item.Type() != fastjson.TypeObject {
			return nil, false
		}
	}
	return list, true
}

// literal returns a string's content, and the JSON of anything else.
func literal(v *fastjson.Value) []byte {
	if v.Type() == fastjson.TypeString {
		return v.GetStringBytes()
	}
	return v.MarshalTo(nil)
}

func stringField(v *fastjson.Value, key string) string { return string(v.GetStringBytes(key)) }
