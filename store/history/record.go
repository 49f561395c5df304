// Package history keeps a host's samples and events as JSON lines in a folder,
// which it rotates, compresses and bounds by age and size.
//
// Samples and events go to separate files, and a file's name says which six
// hours it covers, so a reader opens only those that it needs. One Writer and
// any number of readers may use a folder at once.
package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// version is on every line. It goes up when an older reader would
	// misread a line; a new key needs no new version.
	version = 1
	// maxLine is the longest line that is written or read, in bytes.
	maxLine = 1 << 20

	sampleType = "sample"
)

// ErrNewer is wrapped by the error for a line in a format that is newer than
// this package.
var ErrNewer = errors.New("written by a newer gpuwatch; upgrade to read it")

// A Record is one line of a history. Exactly one of its fields is set.
type Record struct {
	Sample *sampler.Snapshot
	Event  *event.Event
}

func (r Record) time() time.Time {
	if r.Sample != nil {
		return r.Sample.Time
	}
	return r.Event.Time
}

// MarshalSample returns a snapshot as a line of a history, without the newline.
// It returns nil for one that JSON cannot hold, such as one from the year 10000.
func MarshalSample(s *sampler.Snapshot) []byte {
	line, _ := marshalSample(s)
	return line
}

func marshalSample(s *sampler.Snapshot) ([]byte, error) {
	return json.Marshal(struct {
		Type    string `json:"type"`
		Version int    `json:"version"`
		*sampler.Snapshot
	}{sampleType, version, s})
}

func marshalEvent(e *event.Event) ([]byte, error) {
	return json.Marshal(struct {
		*event.Event
		Version int `json:"version"`
	}{e, version})
}

var (
	parsers fastjson.ParserPool
	// samplePrefix is how marshalSample begins a line.
	samplePrefix = fmt.Appendf(nil, `{"type":%q,"version":%d,`, sampleType, version)
)

// Unmarshal reads one line of a history. It ignores keys that it does not
// know, and its result shares no memory with line.
func Unmarshal(line []byte) (Record, error) {
	// Nearly every line is a good sample, and needs only one pass.
	if bytes.HasPrefix(line, samplePrefix) {
		if s, err := decodeSample(line); err == nil && !s.Time.IsZero() {
			return Record{Sample: s}, nil
		}
	}
	parser := parsers.Get()
	defer parsers.Put(parser)
	v, err := parser.ParseBytes(line)
	if err != nil {
		// The parser's own message quotes the rest of the line.
		return Record{}, errNotJSON
	}
	if n := v.GetFloat64("version"); n > version {
		return Record{}, fmt.Errorf("history format %v (this program knows %d): %w", n, version, ErrNewer)
	}
	var r Record
	switch string(v.GetStringBytes("type")) {
	case "":
		return Record{}, errors.New(`neither a sample nor an event: it has no "type"`)
	case sampleType:
		r.Sample, err = decodeSample(line)
	default:
		r.Event = new(event.Event)
		err = json.Unmarshal(line, r.Event)
	}
	if err != nil {
		return Record{}, err
	}
	if r.time().IsZero() {
		return Record{}, errors.New(`it has no "time"`)
	}
	return r, nil
}
