package terminal

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

// Hosts draws the status of each. Of a stale one it draws only that it is.
func Hosts(w io.Writer, hosts []watcher.Host, style Style) error {
	var out bytes.Buffer
	for i, h := range hosts {
		if i > 0 {
			out.WriteByte('\n')
		}
		if h.Stale {
			fmt.Fprintln(&out, text.Line(fmt.Sprintf("%s  STALE, with %s unknown: %s", h.Name, text.Count(len(h.Snapshot.GPUs), "GPU"), h.Problem)))
		} else if err := Status(&out, h.Snapshot, style); err != nil {
			return err
		}
	}
	_, err := w.Write(out.Bytes())
	return err
}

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
