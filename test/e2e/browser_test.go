package e2e

import (
	"bufio"
	_ "embed"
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
	_ = b.from.SetReadDeadline(time.Now().Add(testkit.Timeout))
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

// awaitValue waits until a JavaScript expression has this value.
func (b *browser) awaitValue(expression, want string) {
	b.t.Helper()
	testkit.Eventually(b.t, fmt.Sprintf("%s is %q", expression, want), func() bool {
		b.seen = b.eval(expression)
		return b.seen == want
	})
}

// usePhone gives the page a touch screen of this width.
func (b *browser) usePhone(width int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width":%d,"height":700,"deviceScaleFactor":1,"mobile":true}`, width))
	b.call("Emulation.setTouchEmulationEnabled", `{"enabled":true}`)
}

// press presses keys, one after the other.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	codes := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
	texts := map[string]string{"Enter": "\r"}
	for _, key := range keys {
		for _, kind := range []string{"keyDown", "keyUp"} {
			b.call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type":%q,"key":%q,"windowsVirtualKeyCode":%d,"text":%q}`, kind, key, codes[key], texts[key]))
		}
	}
}

// tabTo presses Tab until an element that a selector finds has the focus.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	const maxStops = 20
	for range maxStops {
		if b.press("Tab"); b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
	}
	b.t.Fatalf("Tab skips %s", selector)
}

// tap scrolls to an element, puts a finger on its middle, and lifts it.
func (b *browser) tap(selector string) {
	b.t.Helper()
	point := b.eval(fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return JSON.stringify({x: box.x + box.width / 2, y: box.y + box.height / 2});
	})(document.querySelector(%q))`, selector))
	b.awaitFrame()
	b.call("Input.dispatchTouchEvent", `{"type":"touchStart","touchPoints":[`+point+`]}`)
	b.call("Input.dispatchTouchEvent", `{"type":"touchEnd","touchPoints":[]}`)
}

// awaitFrame waits until the screen shows the page as it is, for a finger touches the screen.
func (b *browser) awaitFrame() {
	b.t.Helper()
	b.call("Runtime.evaluate", `{"awaitPromise":true,"expression":"new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done())))"}`)
}

// checkPage fails if the page has thrown an exception, is wider than the screen, or
// has text that is cut off or too faint in either colour scheme.
func (b *browser) checkPage() {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features":[{"name":"prefers-color-scheme","value":%q}]}`, scheme))
		if faults := b.eval(legibilityScript); faults != "none" {
			b.t.Errorf("the %s page is hard to read: %s", scheme, faults)
		}
	}
	if len(b.complaints) > 0 {
		b.t.Errorf("the browser complains: %q", b.complaints)
	}
}

//go:embed testdata/legibility.js
var legibilityScript string
