package rules

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// A literal is a constant: a number in the base unit of its kind, or a text.
type literal struct {
	kind kind
	value
}

// number reads a number and its unit, if it has one.
func (s *scanner) number() (token, error) {
	end := s.endOfDigits(s.at)
	n, err := strconv.ParseFloat(s.source[s.at:end], 64)
	if err != nil {
		return token{}, errorAt(s.at, "%q is not a number", s.source[s.at:end])
	}
	t := token{from: s.at, to: s.endOfUnit(end), kind: kindNumber, number: n}
	switch unit := strings.TrimLeft(s.source[end:t.to], spaces); unit {
	case "":
	case "%":
		t.kind = kindPercent
	case "W", "w":
		t.kind = kindPower
	case "C", "c", "°C", "°":
		t.kind = kindTemperature
	default:
		measured, err := measure(s.source[s.at:end], unit)
		if err != nil {
			return t, errorAt(s.at, "%v", err)
		}
		t.kind, t.number = measured.kind, measured.number
	}
	t.text = strconv.FormatFloat(t.number, 'e', -1, 64)
	return t, nil
}

// endOfDigits leaves the dots of a range alone.
func (s *scanner) endOfDigits(at int) int {
	before, _, _ := strings.Cut(s.source[at:skip(s.source, at, digits+"._")], "..")
	return at + len(before)
}

// endOfUnit returns the end of the unit that follows a number, or else at.
func (s *scanner) endOfUnit(at int) int {
	from := skip(s.source, at, spaces)
	rest := s.source[from:]
	switch {
	case strings.HasPrefix(rest, "%"):
		after := s.source[skip(s.source, from+1, spaces):]
		if startsWith(after, letters+digits+"(") && s.keywordAt(from+1) == "" {
			return at // the remainder of a division
		}
		return from + 1
	case strings.HasPrefix(rest, "°"), startsWith(rest, letters) && s.keywordAt(from) == "":
		return skip(s.source, from, letters+digits+".°")
	}
	return at
}

// measure reads a size or a duration. 5m is minutes, and 5M is MiB.
func measure(amount, unit string) (literal, error) {
	typed := amount + unit
	if unit != "M" {
		if _, err := units.ParseDuration("1" + unit); err == nil {
			d, err := units.ParseDuration(typed)
			return literal{kindDuration, number(d.Seconds())}, err
		}
	}
	if _, err := units.ParseSize("1" + unit); err != nil {
		return literal{}, fmt.Errorf(`unknown unit %q; write one as in 20GiB, 5m, 10%%, 300W or 80C, and "and" or "or" between tests`, unit)
	}
	mib, err := units.ParseSize(typed)
	return literal{kindSize, number(mib)}, err
}
