package logs

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A DateOrder says how to read 01/02/2026. The empty one leaves it to the log.
type DateOrder string

// The orders.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
)

// day reads a date such as 2026/12/25, 20261225, 25.12.26, 12/25/2026 or "Fri, 25 Dec
// 2026", and returns its midnight in UTC.
func (c *clock) day(s []byte) (time.Time, bool) {
	numbers, month := dateParts(s)
	var year, day int
	switch {
	case month > 0 && len(numbers) == 2:
		if day, year = numbers[0], numbers[1]; day > 31 {
			day, year = year, day
		}
	case month == 0 && len(numbers) == 1 && numbers[0] > 1e7:
		year, month, day = numbers[0]/1e4, numbers[0]/100%100, numbers[0]%100
	case month > 0 || len(numbers) != 3:
		return time.Time{}, false
	case numbers[0] > 31:
		year, month, day = numbers[0], numbers[1], numbers[2]
	default:
		if day, month, year = numbers[0], numbers[1], numbers[2]; c.orderOf(s, day, month) == MonthFirst {
			day, month = month, day
		}
	}
	if year < 100 {
		year += 2000
	}
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t, t.Day() == day && int(t.Month()) == month && 1970 <= year && year < 2200
}

// orderOf keeps to one order for the whole log.
func (c *clock) orderOf(date []byte, first, second int) DateOrder {
	if c.order == "" {
		c.order = certainOrder(first, second)
	}
	switch {
	case c.order != "" || first == second:
	case bytes.ContainsRune(date, '.'): // no country puts the month first with dots
		c.order = DayFirst
	case date[0] == '0': // American spreadsheets leave out the zero
		c.order = c.findOrder(string(bytes.TrimSpace(date)), DayFirst)
	default:
		c.order = c.findOrder(string(bytes.TrimSpace(date)), MonthFirst)
	}
	return c.order
}

func certainOrder(first, second int) DateOrder {
	switch {
	case first > 12 && second <= 12:
		return DayFirst
	case second > 12 && first <= 12:
		return MonthFirst
	}
	return ""
}

// dateParts returns a date's numbers, and its month if that is a word.
func dateParts(s []byte) (numbers []int, month int) {
	for len(s) > 0 {
		n, width := digits(s)
		if width > 0 {
			numbers = append(numbers, n)
		}
		for m := time.January; m <= time.December && len(s) >= 3; m++ {
			if strings.EqualFold(string(s[:3]), m.String()[:3]) {
				month = int(m)
			}
		}
		s = s[max(width, 1):]
	}
	return numbers, month
}

var yearLastDate = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(\d\d?)[/-](\d\d?)[/-]\d\d(?:\d\d)?\b`)
})

// dateOrderIn searches a file for a number that can only be a day: one over
// 12, or one that goes up by itself from one line to the next.
func dateOrderIn(path string) DateOrder {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	in, err := newLineReader(file)
	if err != nil {
		return ""
	}
	var last []byte
	var lastFirst, lastSecond int
	for in.next() {
		line := in.text
		if i := bytes.Index(line, last); last != nil && (i == 0 || i > 0 && !isDigit(line[i-1])) {
			continue // the same date again
		}
		match := yearLastDate().FindSubmatch(line)
		if match == nil {
			continue
		}
		first, _ := digits(match[1])
		second, _ := digits(match[2])
		switch order := certainOrder(first, second); {
		case order != "":
			return order
		case first == lastFirst+1 && second == lastSecond:
			return DayFirst
		case first == lastFirst && second == lastSecond+1:
			return MonthFirst
		}
		last, lastFirst, lastSecond = bytes.Clone(match[0]), first, second
	}
	return ""
}
