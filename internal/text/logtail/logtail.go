// Package logtail finds what matters in the end of a program's output: how far the
// program has come, and why it failed.
package logtail

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

const (
	maxLineBytes = 200
	// maxAfterError is how many lines may follow an error that ended the program.
	// After more, the program is taken to have gone on.
	maxAfterError = 20
)

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	// escapes set colours and titles, and move the cursor.
	escapes = pattern(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]*[0-~])`)
	rank    = pattern(`^\[rank\d+\]: ?`)
	// failure matches an exception's last line, and what CUDA and shells say.
	failure = pattern(`^[\w.]*(Error|Exception|Interrupt)(:|$)|CUDA out of memory|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating|command not found`)
	// relay matches the exception by which a launcher says that its child has failed.
	relay = pattern(`^[\w.]*(ChildFailedError|CalledProcessError)\b`)
)

// Lines returns the lines that are not empty, each in the last state that a terminal
// showed of it.
func Lines(tail string) (lines []string) {
	for line := range strings.SplitSeq(escapes().ReplaceAllString(tail, ""), "\n") {
		for _, state := range slices.Backward(strings.Split(line, "\r")) {
			state = strings.TrimRight(state[strings.LastIndexByte(state, '\b')+1:], " \t")
			if state != "" {
				lines = append(lines, state)
				break
			}
		}
	}
	return lines
}

// Last returns the last line, made safe and short.
func Last(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return short(lines[len(lines)-1])
}

// Error returns the line that tells which error ended the program, if there is one.
func Error(lines []string) string {
	found, at, inTraceback := "", 0, false
	for i, line := range lines {
		line = rank().ReplaceAllString(line, "")
		switch {
		case strings.HasSuffix(line, "Traceback (most recent call last):"):
			inTraceback = true
		case line == "" || line[0] == ' ' || line[0] == '\t':
		case relay().MatchString(line) && found != "":
			at, inTraceback = len(lines), false // a launcher's report is long
		case inTraceback || failure().MatchString(line):
			found, at, inTraceback = line, i, false
		}
	}
	if len(lines)-at > maxAfterError {
		return ""
	}
	return short(found)
}

func short(line string) string {
	line = strings.Join(strings.Fields(line), " ")
	if len(line) > maxLineBytes {
		line = strings.ToValidUTF8(line[:maxLineBytes], "") + "…"
	}
	return text.Line(line)
}
