package rules

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A kind is the type of a value and, for a number, its unit.
type kind uint8

const (
	kindNumber kind = iota + 1 // has no unit, and goes with any
	kindPercent
	kindRatio
	kindSize     // MiB
	kindDuration // seconds
	kindPower
	kindTemperature
	kindBool
	kindText
	kindTexts
	kindNumbers
)

// kinds holds how the reference and the errors speak of each kind.
var kinds = [...]struct{ typ, unit, noun string }{
	kindNumber:      {"number", "", "a number"},
	kindPercent:     {"number", "%", "a percentage"},
	kindRatio:       {"number", "0 to 1", "a ratio"},
	kindSize:        {"number", "MiB", "a size"},
	kindDuration:    {"duration", "", "a duration"},
	kindPower:       {"number", "W", "a power"},
	kindTemperature: {"number", "°C", "a temperature"},
	kindBool:        {"boolean", "", "true or false"},
	kindText:        {"text", "", "text"},
	kindTexts:       {"list of text", "", "a list of text"},
	kindNumbers:     {"list of numbers", "", "a list of numbers"},
}

func (k kind) String() string { return kinds[k].noun }

func (k kind) numeric() bool { return kindNumber <= k && k <= kindTemperature }

// element returns the kind of a list's items, or 0 if k is no list.
func (k kind) element() kind {
	switch k {
	case kindTexts:
		return kindText
	case kindNumbers:
		return kindNumber
	}
	return 0
}

// endless is the time, in seconds, since something that never happened. It is
// finite so that arithmetic on it has a result.
const endless = 1e12

// A value is what a field holds. Its kind says which part counts.
type value struct {
	number float64 // 0 or 1 for a boolean
	text   string
	items  []value
	// lack says why the value is unknown. It is empty if it is known.
	lack string
}

func number[N int | int64 | float64](n N) value { return value{number: float64(n)} }

func word[S ~string](s S) value { return value{text: string(s)} }

func unknown(why string) value { return value{lack: why} }

func boolean(b bool) value {
	if b {
		return number(1)
	}
	return number(0)
}

func reading(r sampler.Reading, lack string) value {
	if n, ok := r.Get(); ok {
		return number(n)
	}
	return unknown(lack)
}

func (v value) equal(w value) bool {
	return v.number == w.number && v.text == w.text && v.lack == w.lack && slices.EqualFunc(v.items, w.items, value.equal)
}

// box returns the value as expr takes it, or nil if it is unknown.
func (v value) box(k kind) any {
	switch {
	case v.lack != "":
		return nil
	case k.numeric():
		return v.number
	case k == kindBool:
		return v.number != 0
	case k == kindText:
		return v.text
	}
	items := make([]any, len(v.items))
	for i, item := range v.items {
		items[i] = item.box(k.element())
	}
	return items
}

// format writes a known value for people.
func (v value) format(k kind) string {
	switch k {
	case kindSize:
		return units.FormatSize(v.number)
	case kindDuration:
		if v.number > endless/1000 {
			return "endless"
		}
		return units.FormatDuration(time.Duration(v.number * float64(time.Second)))
	case kindBool:
		return fmt.Sprint(v.number != 0)
	case kindText:
		return strconv.Quote(v.text)
	case kindTexts, kindNumbers:
		items := make([]string, len(v.items))
		for i, item := range v.items {
			items[i] = item.format(k.element())
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	short := strconv.FormatFloat(math.Round(v.number*1000)/1000, 'f', -1, 64)
	if k == kindRatio {
		return short
	}
	return short + kinds[k].unit
}
