// Package draft owns the layout of a message to people, and what one says of each type
// of event. internal/core/testdata/messages/wording.txt shows every message.
package draft

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	maxSubject = 100 // bytes
	maxListed  = 16  // lines of one list
)

// A Draft is a message before it is laid out. Whoever knows more than the event does
// changes the one from [Of]. Its strings may hold any character, and each is one line.
type Draft struct {
	Event event.Event
	// Reader is the user whom it calls "you", if any.
	Reader string
	// News is the subject, without the host.
	News string
	// Details explain it with what the event holds.
	Details []string
	// Cards and Processes are listed after them.
	Cards     []event.Card
	Processes []event.Process
	// Facts are what the event does not hold, so they follow a user's own template too.
	Facts []string
	// Outcome, if set, is a fact that matters more than News, and takes its place as the subject.
	// News then follows it, unless OutcomeRepeats.
	Outcome        string
	OutcomeRepeats bool
	// Next says what the reader can do.
	Next []string
	// Log holds the last lines of a job's output.
	Log []string
	// Origin says at the foot why the message was sent.
	Origin string
}

// Suggest adds a command to Next. It ends its line, so that it is easy to copy.
func (d *Draft) Suggest(purpose, format string, args ...any) {
	d.Next = append(d.Next, purpose+": gpuwatch "+fmt.Sprintf(format, args...))
}

// Clock writes a time as briefly as is clear at that of the event.
func (d *Draft) Clock(t time.Time) string { return units.FormatTime(t, d.Event.Time.Local()) }

// Subject returns the first line, cut between words if it is long.
func (d *Draft) Subject() string { return text.Shorten(d.headline(), maxSubject) }

func (d *Draft) headline() string {
	line := cmp.Or(d.Outcome, d.News)
	if d.Event.Host != "" {
		line = d.Event.Host + ": " + line
	}
	return text.Line(line)
}

// Text returns the whole message.
func (d *Draft) Text() string {
	top := []string{d.headline()}
	if d.Outcome != "" && !d.OutcomeRepeats {
		top = append(top, d.Sentence(d.News))
	}
	top = slices.Concat(top, d.Details, d.Facts, Limit(cardLines(d.Cards)), Limit(processLines(d.Processes)))
	body := paragraphs(top, d.Next, d.log())
	return strings.TrimSuffix(body+"\n\n"+paragraphs(d.foot(body)), "\n\n")
}

// Postscript returns the lines that follow another text about the event, each after a newline.
func (d *Draft) Postscript() string {
	lines := slices.Concat(d.Facts, d.log())
	if d.Outcome != "" {
		lines = slices.Insert(lines, 0, d.Sentence(d.Outcome))
	}
	return strings.TrimSuffix("\n"+paragraphs(lines), "\n")
}

// Restated returns the draft without its postscript.
func (d Draft) Restated() Draft {
	d.Outcome, d.Facts, d.Log = "", nil, nil
	return d
}

// Sentence gives a clause a full stop, and a capital unless it begins with a user's name.
func (d *Draft) Sentence(clause string) string {
	word, _, _ := strings.Cut(clause, " ")
	if first, size := utf8.DecodeRuneInString(clause); word != d.Event.User && word != "gpuwatch" && !strings.HasSuffix(word, "'s") {
		clause = string(unicode.ToUpper(first)) + clause[size:]
	}
	if strings.HasSuffix(clause, ".") || strings.HasSuffix(clause, "?") {
		return clause
	}
	return clause + "."
}

func (d *Draft) log() []string {
	if len(d.Log) == 0 {
		return nil
	}
	return append([]string{"The log ends:"}, d.Log...)
}

// foot names the people whom the body has not, the time and the origin.
func (d *Draft) foot(body string) (lines []string) {
	e := &d.Event
	words := strings.FieldsFunc(body, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("',:;()", r) })
	named := func(user string) bool {
		return user == "" || user == d.Reader || slices.Contains(words, user) || slices.Contains(words, user+".")
	}
	if !named(e.User) {
		lines = append(lines, "User: "+e.User)
	}
	if !named(e.By) && e.By != e.User {
		lines = append(lines, "Done by: "+e.By)
	}
	if !e.Time.IsZero() {
		lines = append(lines, e.Time.Local().Format("Mon 2 Jan 15:04 MST"))
	}
	if d.Origin != "" {
		lines = append(lines, d.Origin)
	}
	return lines
}

func paragraphs(all ...[]string) string {
	var kept []string
	for _, lines := range all {
		safe := make([]string, len(lines))
		for i, line := range lines {
			safe[i] = text.Line(line)
		}
		if len(safe) > 0 {
			kept = append(kept, strings.Join(safe, "\n"))
		}
	}
	return strings.Join(kept, "\n\n")
}

// Limit keeps as many lines of a list as a phone shows well, and counts the rest.
func Limit(lines []string) []string {
	if len(lines) <= maxListed {
		return lines
	}
	return append(lines[:maxListed:maxListed], fmt.Sprintf("and %d more", len(lines)-maxListed))
}
