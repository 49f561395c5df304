// Package progress shows on a terminal how far a long task has come.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

const (
	delay     = 500 * time.Millisecond // a task that is done sooner shows nothing
	interval  = 100 * time.Millisecond
	cells     = 24
	eraseLine = "\r\x1b[K"
)

// A Bar is one line that is redrawn in place. It is safe for concurrent use.
type Bar struct {
	out      io.Writer
	terminal int // out's file descriptor

	mu          sync.Mutex
	timer       *time.Timer // nil if there is no terminal, or after Close
	done, total int64
	label       string
	shown       string
}

// New returns a Bar on out, usually stderr. It never shows unless out is a
// terminal. The caller must Close it.
func New(out io.Writer) *Bar {
	b := &Bar{out: out}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd())) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.terminal, b.timer = int(file.Fd()), time.AfterFunc(delay, b.draw)
	}
	return b
}

// Set says how far the task is, and what to show beside the bar. Without a
// total, only the label shows. It is cheap enough to call often.
func (b *Bar) Set(done, total int64, label string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done, b.total, b.label = done, total, label
}

// Write prints whole lines above the bar, terminal or not.
func (b *Bar) Write(lines []byte) (int, error) { return b.Above(b.out).Write(lines) }

// Above returns a writer like Write for another stream that may share the
// terminal, usually stdout.
func (b *Bar) Above(out io.Writer) io.Writer { return above{b, out} }

type above struct {
	bar *Bar
	out io.Writer
}

func (a above) Write(lines []byte) (int, error) {
	a.bar.mu.Lock()
	defer a.bar.mu.Unlock()
	a.bar.show("")
	return a.out.Write(lines)
}

// Close erases the bar for good.
func (b *Bar) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
		b.show("")
	}
}

func (b *Bar) draw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer == nil {
		return
	}
	width, _, err := term.GetSize(b.terminal)
	if err != nil || width <= 0 {
		width = 80
	}
	// A line that filled the last column would wrap, and could not be erased.
	b.show(clip(render(b.done, b.total, b.label), width-1))
	b.timer.Reset(interval)
}

func (b *Bar) show(line string) {
	if line != b.shown {
		b.shown = line
		fmt.Fprint(b.out, eraseLine+line)
	}
}

func render(done, total int64, label string) string {
	if total <= 0 {
		return text.Line(label)
	}
	share := min(max(float64(done)/float64(total), 0), 1)
	full := int(share * cells)
	return fmt.Sprintf("%s%s %3d%% %s", strings.Repeat("█", full), strings.Repeat("░", cells-full), int(share*100), text.Line(label))
}

// clip cuts s to a width in columns.
func clip(s string, width int) string {
	for g := uniseg.NewGraphemes(s); g.Next(); {
		if width -= g.Width(); width < 0 {
			start, _ := g.Positions()
			return s[:start]
		}
	}
	return s
}
