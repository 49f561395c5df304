package reader

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A reply is a frame: its length in four bytes, then an error's text or a
// snapshot. JSON would cost more than reading the GPUs does, and drop fields.
// Both ends are one binary, so the format has no version.
const (
	headerSize = 4
	maxFrame   = 16 << 20
)

var errGarbage = errors.New("the GPU reader's reply makes no sense; does the NVIDIA library print to standard output, as the CUDA toolkit's stub does?")

// encode returns a frame, in buf if that has room.
func encode(buf []byte, snapshot *sampler.Snapshot, failure error) []byte {
	w := wire{data: append(buf[:0], 0, 0, 0, 0)}
	var message string
	if failure != nil {
		snapshot, message = nil, failure.Error()
	}
	w.reply(&snapshot, &message)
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
	var snapshot *sampler.Snapshot
	var message string
	w.reply(&snapshot, &message)
	switch {
	case w.broken || len(w.data) > 0:
		return nil, errGarbage
	case snapshot == nil:
		return nil, errors.New(message)
	}
	return snapshot, nil
}

// A wire either writes the values that it is shown or reads into them, so that
// one list of fields serves both ends.
type wire struct {
	data            []byte
	reading, broken bool
}

func (w *wire) reply(snapshot **sampler.Snapshot, message *string) {
	optional(w, snapshot, (*wire).snapshot)
	str(w, message)
}

func (w *wire) snapshot(s *sampler.Snapshot) {
	w.time(&s.Time)
	str(w, &s.Host)
	str(w, &s.Driver)
	w.readings(&s.CPU, &s.RAM, &s.Queued, &s.Running)
	list(w, &s.GPUs, (*wire).gpu)
	w.flags(&s.Simulated, &s.ReserveInUsed)
	number(w, &s.Spacing)
	list(w, &s.Leases, (*wire).lease)
}

func (w *wire) gpu(g *sampler.GPU) {
	number(w, &g.Index)
	str(w, &g.UUID, &g.Name, &g.Fault, &g.BusID, &g.Drained)
	w.readings(&g.Util, &g.MemoryUsed, &g.MemoryFree, &g.MemoryTotal, &g.Temp, &g.Power, &g.PowerLimit, &g.Fan, &g.Encoder, &g.Decoder)
	str(w, &g.Error)
	list(w, &g.Processes, (*wire).process)
	list(w, &g.Xids, number[int])
	w.flags(&g.MIG, &g.NoMemory)
	str(w, &g.Mode)
	list(w, &g.Distances, number[int])
	w.time(&g.LastOutsider)
}

func (w *wire) process(p *sampler.Process) {
	number(w, &p.PID)
	str(w, &p.User, &p.Command)
	str(w, &p.Kind)
	w.readings(&p.Memory, &p.Util)
	w.time(&p.Started)
	number(w, &p.StartTicks)
	str(w, &p.Container, &p.Lease)
	w.flags(&p.Server)
}

func (w *wire) lease(l *sampler.Lease) {
	str(w, &l.ID, &l.Host, &l.Note)
	str(w, &l.User)
	list(w, &l.GPUs, number[int])
	optional(w, &l.PID, number[int])
	optional(w, &l.Job, number[int64])
	w.time(&l.Since)
	optional(w, &l.Expires, (*wire).time)
	w.flags(&l.Shared, &l.Foreign)
	l.Memory = w.float(l.Memory)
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

func (w *wire) flags(flags ...*bool) {
	for _, on := range flags {
		*on = w.flag(*on)
	}
}

func (w *wire) readings(readings ...*sampler.Reading) {
	for _, r := range readings {
		if value, known := r.Get(); w.flag(known) {
			*r = sampler.Known(w.float(value))
		}
	}
}

func (w *wire) time(t *time.Time) {
	if w.flag(!t.IsZero()) {
		*t = time.Unix(0, int64(w.word(uint64(t.UnixNano()))))
	}
}

func number[T ~int | ~int64 | ~uint64](w *wire, n *T) { *n = T(w.word(uint64(*n))) }

func str[T ~string](w *wire, strings ...*T) {
	for _, s := range strings {
		if n := w.length(len(*s)); w.reading {
			*s, w.data = T(w.data[:n]), w.data[n:]
		} else {
			w.data = append(w.data, *s...)
		}
	}
}

// list keeps nil apart from empty.
func list[T any](w *wire, items *[]T, each func(*wire, *T)) {
	if !w.flag(*items != nil) {
		return
	}
	if n := w.length(len(*items)); w.reading {
		*items = make([]T, n)
	}
	for i := range *items {
		each(w, &(*items)[i])
	}
}

func optional[T any](w *wire, value **T, each func(*wire, *T)) {
	if !w.flag(*value != nil) {
		return
	}
	if w.reading {
		*value = new(T)
	}
	each(w, *value)
}
