package reader

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A frame is a length in four bytes, then the fields of a reply in their order.
// JSON would cost more than reading the GPUs does, and drop fields.
// Both ends are one binary, so the format has no version.
const (
	headerSize = 4
	maxFrame   = 16 << 20
)

// A reply holds a snapshot, or else the text of an error.
type reply struct {
	Snapshot *sampler.Snapshot
	Failure  string
}

var errGarbage = errors.New("the GPU reader's reply makes no sense; does the NVIDIA library print to standard output, as the CUDA toolkit's stub does?")

// encode returns a frame, in buf if that has room.
func encode(buf []byte, snapshot *sampler.Snapshot, failure error) []byte {
	w := wire{data: append(buf[:0], 0, 0, 0, 0)}
	r := reply{Snapshot: snapshot}
	if failure != nil {
		r = reply{Failure: failure.Error()}
	}
	w.value(reflect.ValueOf(&r).Elem())
	binary.BigEndian.PutUint32(w.data, uint32(len(w.data)-headerSize))
	return w.data
}

// readFrame returns the next frame's body, in buf if that has room.
func readFrame(r io.Reader, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], headerSize)[:headerSize]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(buf)
	if size > maxFrame {
		return nil, errGarbage
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err := io.ReadFull(r, buf)
	return buf, err
}

func decode(body []byte) (*sampler.Snapshot, error) {
	w := wire{data: body, reading: true}
	var r reply
	w.value(reflect.ValueOf(&r).Elem())
	switch {
	case w.broken || len(w.data) > 0:
		return nil, errGarbage
	case r.Snapshot == nil:
		return nil, errors.New(r.Failure)
	}
	return r.Snapshot, nil
}

// A wire either writes the values that it is shown or reads into them, so that
// one walk serves both ends.
type wire struct {
	data            []byte
	reading, broken bool
}

// value carries v and all that it holds. It keeps a nil list apart from an empty one.
func (w *wire) value(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(w.flag(v.Bool()))
	case reflect.Uint64:
		v.SetUint(w.word(v.Uint()))
	case reflect.Float64:
		v.SetFloat(w.float(v.Float()))
	case reflect.String:
		if n := w.length(v.Len()); w.reading {
			v.SetString(string(w.data[:n]))
			w.data = w.data[n:]
		} else {
			w.data = append(w.data, v.String()...)
		}
	case reflect.Slice:
		if !w.flag(!v.IsNil()) {
			return
		}
		if n := w.length(v.Len()); w.reading {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			w.value(v.Index(i))
		}
	case reflect.Pointer:
		if !w.flag(!v.IsNil()) {
			return
		}
		if w.reading {
			v.Set(reflect.New(v.Type().Elem()))
		}
		w.value(v.Elem())
	case reflect.Struct:
		w.structure(v)
	default:
		v.SetInt(int64(w.word(uint64(v.Int()))))
	}
}

func (w *wire) structure(v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *sampler.Reading:
		if value, known := p.Get(); w.flag(known) {
			*p = sampler.Known(w.float(value))
		}
	case *time.Time:
		if w.flag(!p.IsZero()) {
			*p = time.Unix(0, int64(w.word(uint64(p.UnixNano()))))
		}
	default:
		for i := range v.NumField() {
			w.value(v.Field(i))
		}
	}
}

// word is the one primitive. It returns n when writing, and what it read when reading.
func (w *wire) word(n uint64) uint64 {
	if !w.reading {
		w.data = binary.AppendUvarint(w.data, n)
		return n
	}
	n, size := binary.Uvarint(w.data)
	if size <= 0 {
		w.broken = true
		return 0
	}
	w.data = w.data[size:]
	return n
}

// length is a word that counts things of a byte or more, and so cannot exceed what is left.
func (w *wire) length(n int) int {
	length := w.word(uint64(n))
	if w.reading && length > uint64(len(w.data)) {
		w.broken = true
		return 0
	}
	return int(length)
}

func (w *wire) flag(on bool) bool {
	if on {
		return w.word(1) == 1
	}
	return w.word(0) == 1
}

func (w *wire) float(f float64) float64 { return math.Float64frombits(w.word(math.Float64bits(f))) }
