package runner

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"
	"unicode"
)

// The limits of a Result. Text is counted in bytes.
const (
	maxResultFile = 64 << 10
	maxDetail     = 400
	maxTail       = 8 << 10 // room for an error, and a launcher's report after it
	maxExitCode   = 255
	maxProcesses  = 1 << 22 // the kernel's own limit
)

// outOfRAM is the Detail if the kernel has killed a process for lack of memory meanwhile.
const outOfRAM = "killed by the kernel, because it ran out of memory (RAM)"

// parseResult returns nil for a file that no supervisor would have written.
func parseResult(file io.Reader, now time.Time) *Result {
	var r Result
	if json.NewDecoder(io.LimitReader(file, maxResultFile)).Decode(&r) != nil {
		return nil
	}
	result, _ := checked(r, now)
	return result
}

// checked is the one way by which a Result leaves this package. The job's user
// can write its file, and controls the process that sends it.
func checked(r Result, now time.Time) (*Result, error) {
	if r.Version != resultVersion || r.ExitCode < 0 || r.ExitCode > maxExitCode || r.Leftovers < 0 || r.Leftovers > maxProcesses {
		return nil, errors.New("its supervisor gave a result that cannot be true")
	}
	r.Ended, r.Detail = pastTime(r.Ended, now), cleanDetail(r.Detail)
	r.Tail = strings.ToValidUTF8(r.Tail, "\uFFFD")
	r.Tail = strings.ToValidUTF8(r.Tail[max(0, len(r.Tail)-maxTail):], "")
	return &r, nil
}

// pastTime returns t in the local zone, or now if t cannot have been.
func pastTime(t, now time.Time) time.Time {
	if t.Unix() <= 0 || t.After(now) {
		return now
	}
	return t.Local()
}

// cleanDetail returns one short line of printable text.
func cleanDetail(detail string) string {
	detail = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, detail)
	return strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")
}
