package terminal

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/event"
)

// Redraw puts a frame in place of the last on a terminal, without a flicker, and
// after it anywhere else.
func Redraw(w io.Writer, frame []byte) {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		const home, clearLine, clearBelow = "\x1b[H", "\x1b[2K", "\x1b[J"
		fmt.Fprintf(w, "%s%s%s%s", home, clearLine, bytes.ReplaceAll(frame, []byte("\n"), []byte("\n"+clearLine)), clearBelow)
		return
	}
	fmt.Fprintf(w, "%s\n", frame)
}

// SeenFrom returns an event whose message names its host, unless that is this one.
func SeenFrom(host string, e event.Event) event.Event {
	if e.Host != host {
		e.Message = e.Host + ": " + e.Message
	}
	return e
}
