package logs

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A quantity is a kind of number in a log.
type quantity struct {
	name string
	max  float64
	// whole numbers have no decimals, so 1.234 and 1,234 are both over a thousand.
	whole bool
}

var (
	percent     = quantity{name: "a percentage", max: 100}
	fanSpeed    = quantity{name: "a percentage", max: 1e3} // fans do run past 100
	mebibytes   = quantity{name: "an amount of memory", max: 1 << 30, whole: true}
	gibibytes   = quantity{name: "an amount of memory", max: 1 << 20}
	watts       = quantity{name: "a power", max: 1e5}
	degrees     = quantity{name: "a temperature", max: 1e3}
	gpuIndex    = quantity{name: "a GPU's index", max: maxGPUs - 1, whole: true}
	wholeNumber = quantity{name: "a number", max: 1 << 53, whole: true}
)

// maxGPUs bounds a sample.
const maxGPUs = 1024

// read takes a number as nvidia-smi or a spreadsheet writes it, with or without
// its unit. The words for a missing value give an unknown Reading.
func (q quantity) read(s []byte) (sampler.Reading, error) {
	n, ok := plainNumber(s)
	if !ok {
		if isMissing(s) {
			return sampler.Reading{}, nil
		}
		n, ok = q.localized(string(s))
	}
	if !ok || !q.inRange(n) {
		return sampler.Reading{}, fmt.Errorf("%s is not %s", quote(s), q.name)
	}
	return sampler.Known(n), nil
}

func (q quantity) inRange(n float64) bool { return 0 <= n && n <= q.max }

// plainNumber reads what nvidia-smi itself writes, quickly.
func plainNumber(s []byte) (float64, bool) {
	whole, width := digits(s)
	n, rest := float64(whole), s[width:]
	if len(rest) >= 3 && rest[0] == '.' && width < 10 {
		if hundredths, decimals := digits(rest[1:]); decimals == 2 {
			n, rest = float64(whole*100+hundredths)/100, rest[3:]
		}
	}
	switch string(rest) {
	case "", " %", " MiB", " W", "%", "MiB", "W", "C", " MB":
		return n, width > 0
	}
	return 0, false
}

func (q quantity) localized(s string) (float64, bool) {
	s = strings.ToLower(norm.NFKC.String(s))
	number := strings.TrimRightFunc(s, func(r rune) bool { return !unicode.IsDigit(r) })
	scale := 1.0
	switch strings.TrimSpace(s[len(number):]) {
	case "", "%", "mib", "mb", "w", "c", "°c":
	case "gib", "gb":
		if q == mebibytes {
			scale, q.whole = 1024, false
		}
	default:
		return 0, false
	}
	number = without(number, " '’")
	if mark := strings.LastIndexAny(number, ".,"); mark >= 0 {
		before, after := number[:mark], number[mark+1:]
		point := "."
		if grouped := strings.Contains(before, number[mark:mark+1]); grouped || q.whole && len(after) == 3 && len(before) <= 3 && before != "0" {
			if point = ""; len(after) != 3 {
				return 0, false
			}
		}
		number = without(before, ".,") + point + after
	}
	n, err := strconv.ParseFloat(number, 64)
	return n * scale, err == nil
}

func without(s, chars string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(chars, r) {
			return -1
		}
		return r
	}, s)
}

func isMissing(s []byte) bool {
	if len(s) == 0 || s[0] == '[' && s[len(s)-1] == ']' {
		return true
	}
	for _, word := range []string{"N/A", "NA", "#N/A", "NaN", "null", "None", "-", "?", "??", "ERR!", "Not Supported", "Unknown Error"} {
		if bytes.EqualFold(s, []byte(word)) {
			return true
		}
	}
	return false
}

// sum returns a + sign×b, if both are known.
func sum(a sampler.Reading, sign float64, b sampler.Reading) sampler.Reading {
	x, okA := a.Get()
	y, okB := b.Get()
	if !okA || !okB {
		return sampler.Reading{}
	}
	return sampler.Known(max(x+sign*y, 0))
}

// completeMemory works out the figure that a log leaves out from the other two.
func completeMemory(g *sampler.GPU, reserved sampler.Reading) {
	var unknown sampler.Reading
	if reserved == unknown {
		reserved = sampler.Known(0)
	}
	switch unknown {
	case g.MemoryFree:
		g.MemoryFree = sum(sum(g.MemoryTotal, -1, reserved), -1, g.MemoryUsed)
	case g.MemoryUsed:
		g.MemoryUsed = sum(sum(g.MemoryTotal, -1, reserved), -1, g.MemoryFree)
	case g.MemoryTotal:
		g.MemoryTotal = sum(sum(g.MemoryUsed, +1, reserved), +1, g.MemoryFree)
	}
}
