package demo

import (
	"fmt"
	"strings"

	"github.com/gpuwatch/gpuwatch/notify"
)

// The terminal's codes for the styles of the demo's own text.
const (
	strong = "1"
	faint  = "2"
	accent = "36"
	title  = "1;35"
	banner = "1;7;35"
)

func (d *demo) paint(code, words string) string {
	if !d.Style.Color {
		return words
	}
	return "\x1b[" + code + "m" + words + "\x1b[0m"
}

func (d *demo) printLine(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d *demo) heading(words string) { d.printLine("\n%s\n", d.paint(title, words)) }

func (d *demo) command(line string) { d.printLine("%s %s", d.paint(faint, "$"), d.paint(strong, line)) }

func (d *demo) quote(lines string) {
	for line := range strings.Lines(lines) {
		d.printLine("  %s", strings.TrimRight(d.paint(faint, "│")+" "+line, " \n"))
	}
}

func (d *demo) showMail(m notify.Message) {
	d.printLine("The email, as it would be sent:")
	d.quote(fmt.Sprintf("To: you@example.org\nSubject: %s\n\n%s", m.Subject, m.Text))
}

func (d *demo) showSlack(m notify.Message) {
	d.printLine("The Slack message, as it would be sent:")
	d.quote(m.Text)
}
