package logs

import (
	"fmt"
	"time"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// fields reads the values of other loggers' JSON, whose types vary from one
// version to the next. It keeps the first error.
type fields struct{ err error }

func (f *fields) fail(key string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("%s: %w", key, err)
	}
}

// reading takes a number, or a string that holds one.
func (f *fields) reading(v *fastjson.Value, key string, q quantity) sampler.Reading {
	if v = v.Get(key); v == nil {
		return sampler.Reading{}
	}
	if v.Type() == fastjson.TypeNumber {
		if n, err := v.Float64(); err == nil && q.admits(n) {
			return sampler.Known(n)
		}
	}
	r, err := q.read(literal(v))
	f.fail(key, err)
	return r
}

// integer returns fallback for a missing value.
func (f *fields) integer(v *fastjson.Value, key string, q quantity, fallback int) int {
	if n, ok := f.reading(v, key, q).Get(); ok {
		return int(n)
	}
	return fallback
}

func (f *fields) time(v *fastjson.Value, key string, c *clock) time.Time {
	t, err := c.read(literal(v.Get(key)))
	f.fail(key, err)
	return t
}

// gpus returns a sample's list of GPUs.
func (f *fields) gpus(v *fastjson.Value, key string) []*fastjson.Value {
	list, ok := objectList(v, key, mostGPUs)
	if !ok {
		f.fail(key, fmt.Errorf("not a list of at most %d objects", mostGPUs))
	}
	return list
}

func objectList(v *fastjson.Value, key string, most int) ([]*fastjson.Value, bool) {
	if v = v.Get(key); v == nil {
		return nil, false
	}
	list, err := v.Array()
	if err != nil || len(list) > most {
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

func word(v *fastjson.Value, key string) string { return string(v.GetStringBytes(key)) }

// mostProcesses bounds a list of processes.
const mostProcesses = 1 << 13

// process describes one from a log, which does not say whether it draws or
// computes. A desktop must not make its GPU look held.
func process(pid int, user, command string, memory sampler.Reading) sampler.Process {
	p := sampler.Process{PID: pid, User: sampler.Text(user), Command: sampler.Text(command), Kind: sampler.Compute, Memory: memory}
	switch command {
	case "X", "Xorg", "Xwayland", "gnome-shell", "kwin_x11", "kwin_wayland", "plasmashell", "sddm-greeter":
		p.Kind, p.Ignored = sampler.Graphics, true
	}
	if user == "?" { // gpustat's word for a process that it could not look up
		p.User = ""
	}
	return p
}
