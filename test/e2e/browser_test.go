package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// A browser is a tab of headless Chromium, driven through its debugging pipe.
type browser struct {
	t       testing.TB
	to      *os.File
	from    *os.File
	replies *bufio.Reader
	calls   int
	session string
	seen    string // the text that was last waited on
	// complaints are the page's exceptions and what its security policy has blocked.
	complaints []string
}

func openBrowser(h *lab.Host, address string) *browser {
	h.T.Helper()
	cmd := h.Program(testkit.Program(h.T, "chromium", "chromium-browser", "google-chrome"),
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+h.Path("browser"))
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	pipe := func() (*os.File, *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			h.T.Fatal(err)
		}
		return r, w
	}
	in, to := pipe()
	from, out := pipe()
	cmd.ExtraFiles = []*os.File{in, out}
	p := h.Start(cmd)
	in.Close()
	out.Close()
	b := &browser{t: h.T, to: to, from: from, replies: bufio.NewReader(from)}
	h.T.Cleanup(func() {
		to.Close() // at which it exits
		from.Close()
		if r := p.Wait(); h.T.Failed() {
			h.T.Logf("the page showed %q and complained of %q; the browser said:\n%s", b.seen, b.complaints, r.Stderr[max(0, len(r.Stderr)-1000):])
		}
	})

	target := b.call("Target.createTarget", `{"url":"about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId":%q,"flatten":true}`, target)).SessionID
	b.call("Runtime.enable", "{}")
	b.call("Log.enable", "{}")
	b.call("Page.navigate", fmt.Sprintf(`{"url":%q}`, address))
	return b
}

// A browserResult has the fields of all the replies that matter here.
type browserResult struct {
	TargetID, SessionID string
	Result              struct{ Value string }
}

func (b *browser) call(method, params string) browserResult {
	b.t.Helper()
	b.calls++
	fmt.Fprintf(b.to, `{"id":%d,"sessionId":%q,"method":%q,"params":%s}`+"\x00", b.calls, b.session, method, params)
	_ = b.from.SetReadDeadline(time.Now().Add(testkit.Patience))
	for {
		var reply struct {
			ID     int
			Method string
			Result browserResult
		}
		line, err := b.replies.ReadString(0)
		if err == nil {
			err = json.Unmarshal([]byte(strings.TrimSuffix(line, "\x00")), &reply)
		}
		switch {
		case err != nil:
			b.t.Fatalf("%s: %v", method, err)
		case reply.ID == b.calls:
			return reply.Result
		case reply.Method == "Runtime.exceptionThrown", reply.Method == "Log.entryAdded" && strings.Contains(line, `"source":"security"`):
			b.complaints = append(b.complaints, line)
		}
	}
}

// eval returns the value of a JavaScript expression as a string, or nothing if it throws.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	quoted, _ := json.Marshal("String(" + expression + ")")
	return b.call("Runtime.evaluate", fmt.Sprintf(`{"expression":%s}`, quoted)).Result.Value
}

// text returns the words in all the elements that a selector finds.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("\n")`, selector))
}

func (b *browser) await(selector, words string) {
	b.t.Helper()
	testkit.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, words), func() bool {
		b.seen = b.text(selector)
		return strings.Contains(b.seen, words)
	})
}
