package logs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// A jsonReader reads JSON objects: one a line, indented, run together or in a list.
// Each says for itself which logger wrote it.
type jsonReader struct {
	*file
	parser fastjson.Parser
	rest   []byte // of the current line

	// An object that is being gathered from several lines.
	pending       []byte
	depth         int
	start, indent int // its first line's number and indentation
}

// maxValues bounds the memory for parsing: a value of two bytes takes a hundred.
const maxValues = 50_000

var (
	errNotJSON = errors.New("not valid JSON")
	errCut     = errors.New("the JSON object is cut short")
)

func findJSON(f *file, head []line) (match, error) {
	for i, l := range head {
		if rest := bytes.TrimLeft(l.text, "[ \t"); !l.tooLong && (len(rest) == 0 || rest[0] == '{') {
			m := match{reader: &jsonReader{file: f}, start: i}
			if !slices.ContainsFunc(head[i:], hasSampleKey) {
				m.rank = unlikely
			}
			return m, nil
		}
	}
	return match{}, nil
}

func hasSampleKey(l line) bool {
	return slices.ContainsFunc([]string{`"gpus"`, `"query_time"`, `"cur_time"`}, func(key string) bool { return bytes.Contains(l.text, []byte(key)) })
}

func (r *jsonReader) next() *sampler.Snapshot {
	for {
		object, whole := r.nextObject()
		if object == nil {
			return nil
		}
		s, err := r.decode(object)
		switch {
		case s != nil:
			return s
		case errors.Is(err, history.ErrNewer):
			r.err = fmt.Errorf("%s:%d: %w", text.Line(r.path), r.start, err)
			return nil
		case err != nil && whole && fastjson.ValidateBytes(object) != nil:
			r.rest = object // several objects, or part of one
		case err != nil:
			r.skipLine(r.start, err)
		}
	}
}

// nextObject returns the next object, or nil. A line that looks like one it returns
// whole and unchecked, since most logs hold nothing else.
func (r *jsonReader) nextObject() (object []byte, whole bool) {
	for {
		if object := r.gather(); object != nil {
			return object, false
		}
		line, ok := r.nextLine()
		r.rest = bytes.TrimLeft(line, " \t")
		indent := len(line) - len(r.rest)
		if r.depth > 0 && (!ok || r.rest[0] == '{' && indent <= r.indent) {
			r.skipLine(r.start, errCut)
			r.depth = 0
		}
		if !ok {
			return nil, false
		}
		if r.depth == 0 {
			r.start, r.indent = r.lines.number, indent
			if line = bytes.TrimRight(r.rest, ", \t"); line[0] == '{' && line[len(line)-1] == '}' {
				r.rest = nil
				return line, true
			}
		}
	}
}

// gather adds what is left of the line to the pending object, and returns that
// if it is complete.
func (r *jsonReader) gather() []byte {
	if r.depth == 0 {
		if r.rest = bytes.TrimLeft(r.rest, "[], \t"); len(r.rest) == 0 {
			return nil
		}
		if r.start, r.pending = r.lines.number, r.pending[:0]; r.rest[0] != '{' {
			r.skipLine(r.start, errNotJSON)
			r.rest = nil
			return nil
		}
	}
	end := r.countBraces(r.rest)
	if len(r.pending) <= maxLine {
		r.pending = append(r.pending, r.rest[:end]...)
	}
	if r.rest = r.rest[end:]; r.depth > 0 {
		return nil
	}
	return r.pending
}

// countBraces reads until the object or the line ends, and returns where.
func (r *jsonReader) countBraces(line []byte) int {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case c == '{' && !quoted:
			r.depth++
		case c == '}' && !quoted:
			if r.depth--; r.depth == 0 {
				return i + 1
			}
		}
	}
	return len(line)
}

// decode returns neither a sample nor an error for an event.
func (r *jsonReader) decode(object []byte) (*sampler.Snapshot, error) {
	if len(object) > maxLine {
		return nil, errTooLong
	}
	if len(object) > maxValues && bytes.Count(object, []byte(","))+bytes.Count(object, []byte("[")) > maxValues {
		return nil, fmt.Errorf("over the limit of %d values for a JSON object", maxValues)
	}
	// gpuwatch writes the type first, which saves parsing its lines twice.
	if !bytes.HasPrefix(object, []byte(`{"type":`)) {
		v, err := r.parser.ParseBytes(object)
		switch {
		case err != nil:
			return nil, errNotJSON
		case v.Exists("query_time"):
			return gpustatSample(v, &r.clock)
		case v.Exists("cur_time"):
			return gpuStatusSample(v, &r.clock)
		case !v.Exists("type") && !v.Exists("version"):
			return nil, errors.New(`not a sample: it has no "type", "query_time" or "cur_time"`)
		}
	}
	record, err := history.Unmarshal(object)
	return record.Sample, err
}
