package history

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// fill gives every stored field a value of its own.
func fill(v reflect.Value, n *int) {
	*n++
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(midnight.Add(time.Duration(*n))))
		return
	case sampler.Reading:
		v.Set(reflect.ValueOf(sampler.Known(float64(*n) + 0.1)))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" {
				fill(value, n)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.String:
		v.SetString("<\"\n😀" + string(rune('A'+*n)))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*n).Convert(v.Type()))
	}
}

// This fails when a Snapshot gains a field of a type that the decoder cannot read.
func TestEveryFieldSurvives(t *testing.T) {
	full := new(sampler.Snapshot)
	fill(reflect.ValueOf(full).Elem(), new(int))
	unknownAndNone := &sampler.Snapshot{Time: midnight, GPUs: []sampler.GPU{{}, {Processes: []sampler.Process{}}}}
	for _, want := range []*sampler.Snapshot{full, unknownAndNone} {
		got, err := Unmarshal(MarshalSample(want))
		must(t, err)
		if diff := cmp.Diff(want, got.Sample, cmp.AllowUnexported(sampler.Reading{})); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadLinesSayWhy(t *testing.T) {
	for line, want := range map[string]string{
		`[1]`:                             `neither a sample nor an event: it has no "type"`,
		`{"type":"job.lost"}`:             `it has no "time"`,
		`{"type":"sample","time":"noon"}`: `"time" is not an RFC 3339 time`,
		`{"type":"sample","gpus":[{"util":"plenty"}]}`: `"util" is not a number`,
		`{"type":"sample","gpus":[7]}`:                 `"gpus" is not a list of objects`,
	} {
		if _, err := Unmarshal([]byte(line)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestALineThatIsCutOrRunsOnIsRefused(t *testing.T) {
	full := new(sampler.Snapshot)
	fill(reflect.ValueOf(full).Elem(), new(int))
	line := MarshalSample(full)
	for end := range len(line) {
		for _, bad := range [][]byte{line[:end], slices.Concat(line, line[:end+1])} {
			if _, err := Unmarshal(bad); !errors.Is(err, errNotJSON) {
				t.Fatalf("%s: got %v", bad, err)
			}
		}
	}
}

func TestASampleThatAnotherProgramRewrote(t *testing.T) {
	got, err := Unmarshal([]byte(` { "later": [{"a": [1e3, true, null, "]\""]}, {}], "gpus": [ { "\u0075til" : 5e1, "temp": NaN } ],
		"host": "gpu01", "time": "2026-03-02T00:00:00Z", "type": "sample" } `))
	must(t, err)
	if diff := cmp.Diff(sampleAt(0), got.Sample, cmp.AllowUnexported(sampler.Reading{})); diff != "" {
		t.Error(diff)
	}
}

func FuzzUnmarshal(f *testing.F) {
	full := new(sampler.Snapshot)
	fill(reflect.ValueOf(full).Elem(), new(int))
	f.Add(MarshalSample(full))
	f.Add([]byte(`{"type":"rule.fired","time":"2026-03-02T00:00:00Z","gpus":[1]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if r, err := Unmarshal(line); err == nil && (r.Sample == nil) == (r.Event == nil) {
			t.Errorf("got %+v", r)
		}
		if text := (tokens{text: line}); json.Valid(line) && (!text.skip(len(line)) || !text.atEnd()) {
			t.Errorf("valid JSON is refused at byte %d", text.at)
		}
	})
}

func BenchmarkUnmarshal(b *testing.B) {
	n := sampler.Known(1234)
	gpu := sampler.GPU{
		UUID: "GPU-57a4d140-0000-4000-8000-000000000000", Name: "NVIDIA H100 80GB HBM3",
		Util: n, MemoryUsed: n, MemoryFree: n, MemoryTotal: n, Temp: n, Power: n, PowerLimit: n, Fan: n, Encoder: n, Decoder: n,
		Processes: []sampler.Process{{PID: 4321, User: "alice", Command: "python", Kind: sampler.Compute, Memory: n, Util: n, Started: midnight}},
	}
	line := MarshalSample(&sampler.Snapshot{Time: midnight, GPUs: slices.Repeat([]sampler.GPU{gpu}, 8)})
	for b.Loop() {
		if _, err := Unmarshal(line); err != nil {
			b.Fatal(err)
		}
	}
}
