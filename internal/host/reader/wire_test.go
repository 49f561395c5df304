package reader

import (
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// fill gives every field a value of its own, so that one of a type that the
// wire cannot carry fails the test.
func fill(v reflect.Value, n *int) {
	*n++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(int64(*n), 5)))
	case v.Type() == reflect.TypeFor[sampler.Reading]():
		v.Set(reflect.ValueOf(sampler.Known(float64(*n) + 0.1)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), n)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), n) // the other stays zero
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case v.Kind() == reflect.String:
		v.SetString("\xff" + strconv.Itoa(*n))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*n).Convert(v.Type()))
	}
}

func fullSnapshot() *sampler.Snapshot {
	var s sampler.Snapshot
	fill(reflect.ValueOf(&s).Elem(), new(int))
	s.GPUs = append(s.GPUs, sampler.GPU{Processes: []sampler.Process{}})
	return &s
}

func TestEveryFieldSurvivesThePipe(t *testing.T) {
	got, err := decode(encode(nil, fullSnapshot(), nil)[headerSize:])
	if diff := cmp.Diff(fullSnapshot(), got, cmpopts.EquateComparable(sampler.Reading{})); err != nil || diff != "" {
		t.Errorf("%v; -want +got:\n%s", err, diff)
	}
}

func TestCutReplyIsRefused(t *testing.T) {
	body := encode(nil, fullSnapshot(), nil)[headerSize:]
	for n := range body {
		if _, err := decode(body[:n]); !errors.Is(err, errGarbage) {
			t.Fatalf("%d of %d bytes: got %v", n, len(body), err)
		}
	}
}
