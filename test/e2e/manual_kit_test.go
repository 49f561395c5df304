package e2e

import (
	"flag"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/creack/pty"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

var update = flag.Bool("update", false, "rewrite the output that the manual shows")

// Two system accounts play the manual's people. On Debian their names are as long as
// alice and bob, so that columns stay in line under -update.
const aliceUID, bobUID = 5, 3

// A reader follows a page of the manual on a host, as alice.
type reader struct {
	root, alice *lab.Host
	// page is the whole text. Under -update it gets the real output.
	page string
	// blocks are the page's blocks of code that have not been passed yet.
	blocks []codeBlock
}

type codeBlock struct{ language, text string }

func codeBlocks(page string) (blocks []codeBlock) {
	for _, match := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, codeBlock{match[1], match[2]})
	}
	return blocks
}

// readTo returns the next block that has these words. On the way it types in the
// commands of each console block, and compares what they print.
func (r *reader) readTo(words string) string {
	r.root.T.Helper()
	at := slices.IndexFunc(r.blocks, func(b codeBlock) bool { return strings.Contains(b.text, words) })
	if at < 0 {
		r.root.T.Fatalf("no later block has %q", words)
	}
	r.read(at)
	return r.blocks[0].text
}

func (r *reader) read(count int) {
	r.root.T.Helper()
	for _, block := range r.blocks[:count] {
		if block.language != "console" {
			continue
		}
		var screen strings.Builder
		for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(block.text, -1)[1:] {
			line, shown, _ := strings.Cut(step, "\n")
			screen.WriteString("$ " + line + "\n" + r.typeLine(line, shown))
		}
		r.rewrite(block.text, screen.String())
	}
	r.blocks = r.blocks[count:]
}

// onlyLooks matches the commands that can be repeated until the watcher has caught up.
var onlyLooks = regexp.MustCompile(`^gpuwatch (status|queue|why|logs|show|leases|free|events|forecast|report|\w+ --list)\b`)

// typeLine runs a line that should print what is shown, and returns what the page should show.
func (r *reader) typeLine(line, shown string) string {
	r.root.T.Helper()
	h, patience := r.alice, testkit.Timeout
	if rest, ok := strings.CutPrefix(line, "sudo "); ok {
		h, line = r.root, rest
	}
	if *update {
		patience = 3 * time.Second
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got := r.inManualsNames(shownOnTerminal(h, withAccounts(line)))
		if withoutChance(got) == withoutChance(shown) || !onlyLooks.MatchString(line) || time.Now().After(deadline) {
			return r.compare(shown, got)
		}
	}
}

// wantShown compares a block of the page with a text that no command prints, such as a mail.
func (r *reader) wantShown(shown, got string) {
	r.root.T.Helper()
	r.rewrite(shown, r.compare(shown, r.inManualsNames(strings.TrimSpace(got)+"\n")))
}

// compare returns what the page should show. Only under -update may that be a change.
func (r *reader) compare(shown, got string) string {
	r.root.T.Helper()
	if withoutChance(got) == withoutChance(shown) {
		return shown
	}
	if !*update {
		r.root.T.Fatalf("got:\n%s\nbut the page shows this, which -update rewrites:\n%s", got, shown)
	}
	return got
}

// rewrite changes the first block that has this text.
func (r *reader) rewrite(text, to string) {
	r.page = strings.Replace(r.page, "\n"+text+"```", "\n"+to+"```", 1)
}

// bobTrains starts a program of bob's on a GPU, without gpuwatch.
func (r *reader) bobTrains(gpu int) *lab.Process {
	bob := r.root.As(bobUID, bobUID)
	cmd := bob.Program("sleep", "3600")
	cmd.Args[0] = "python"
	p := bob.Start(cmd)
	bob.Driver.AddProcess(gpu, driver.Process{PID: p.PID, Memory: 60000, Util: 95})
	return p
}

// shownOnTerminal runs a shell line on a terminal of 88 columns, and returns all that it shows.
func shownOnTerminal(h *lab.Host, line string) string {
	h.T.Helper()
	screen, tty, err := pty.Open()
	if err == nil {
		err = pty.Setsize(screen, &pty.Winsize{Rows: 50, Cols: 88})
	}
	if err != nil {
		h.T.Fatal(err)
	}
	defer screen.Close()
	cmd := exporting(h, "NO_COLOR=1").Program("bash", "-c", line)
	cmd.Stdout, cmd.Stderr = tty, tty
	p := h.Start(cmd)
	tty.Close()
	shown, _ := io.ReadAll(screen) // a terminal ends with an error, not with EOF
	p.Wait()
	return strings.ReplaceAll(string(shown), "\r", "")
}

// withAccounts puts the real accounts into a command or a config of the manual.
func withAccounts(text string) string {
	return replaceWord(replaceWord(text, "alice", proc.UserName(aliceUID)), "bob", proc.UserName(bobUID))
}

// inManualsNames puts the manual's people, host and folders into what gpuwatch has said.
func (r *reader) inManualsNames(text string) string {
	host, _ := os.Hostname()
	for name, shown := range map[string]string{proc.UserName(aliceUID): "alice", proc.UserName(bobUID): "bob", host: "gpu01"} {
		text = replaceWord(text, name, shown)
	}
	state := "/var/lib/gpuwatch"
	if r.root.Watcher() == nil {
		state = "/home/alice/.local/state/gpuwatch/gpu01"
	}
	return strings.NewReplacer(r.root.Path("state"), state, r.root.Path("gpuwatch.yaml"), "/etc/gpuwatch/config.yaml", r.root.Dir, "/home/alice").Replace(text)
}

func replaceWord(text, word, by string) string {
	return regexp.MustCompile(`\b`+regexp.QuoteMeta(word)+`\b`).ReplaceAllLiteralString(text, by)
}

// chance matches what differs from one run to the next.
var chance = regexp.MustCompile(strings.Join([]string{
	`CPU .* RAM \S+ +\d+%`,
	`\b\d{4}-\d\d-\d\d\b`,
	`\b((Mon|Tue|Wed|Thu|Fri|Sat|Sun)\s+)?(\d+ [A-Z][a-z]{2} (\d{4} )?)?\d\d:\d\d(:\d\d)?( [A-Z]{3,4}\b)?`,
	`\b(\d+(\.\d+)?(ms|s|m|h|d))+\b`,
	`\b\d{8}-\d{6}\b`,
	`\b[0-9a-f]{16}\b`, // a lease's id
	`PID \d+`,
	`(?m:^ +\d +\d+  )`, // the start of a process's row in status
	`─+`,
}, "|"))

// withoutChance leaves the words of a text, without times, ids, the host's load and the width of columns.
func withoutChance(text string) string {
	return strings.Join(strings.Fields(chance.ReplaceAllString(text, " _ ")), " ")
}
