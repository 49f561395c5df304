package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// openTunnel returns an address that leads to the dashboard of a host's latest
// watcher, as ssh -L does. On the way it replaces each old string with a new one,
// which gives the page users that this machine does not have.
func openTunnel(h *lab.Host, oldNew ...string) string {
	dashboardIn(h.T, h.Log)
	tunnel := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			addresses := dashboardAddress.FindAllString(h.Log(), -1)
			latest, _ := url.Parse(addresses[len(addresses)-1])
			r.SetURL(latest)
			r.Out.Host = r.In.Host
		},
		ModifyResponse: func(r *http.Response) error {
			defer r.Body.Close()
			body, err := io.ReadAll(r.Body)
			r.Header.Del("Content-Length")
			r.Body = io.NopCloser(strings.NewReader(strings.NewReplacer(oldNew...).Replace(string(body))))
			return err
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	h.T.Cleanup(tunnel.Close)
	return tunnel.URL
}

// recordBusyWeek writes a history in which GPU 0 was in use, and GPU 1 was free.
func recordBusyWeek(h *lab.Host) {
	const spacing = 10 * time.Minute
	past, err := history.Open(h.Path("state/history"), history.Options{})
	if err != nil {
		h.T.Fatal(err)
	}
	s, now := h.Status(), time.Now()
	for s.Time, s.Spacing = now.AddDate(0, 0, -8), spacing; s.Time.Before(now); s.Time = s.Time.Add(spacing) {
		err = errors.Join(err, past.Sample(&s))
	}
	if err := errors.Join(err, past.Close()); err != nil {
		h.T.Fatal(err)
	}
}

func TestTheDashboardWorksByKeyboardAndTouchAndOutlastsAStop(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure("web: {listen: 0, token: sesame}")
	h.Outsider(0)
	recordBusyWeek(h)
	h.Watch()
	b := openBrowser(h, openTunnel(h))

	enter := func(token string) {
		b.awaitValue("document.activeElement.name", "token")
		b.call("Input.insertText", fmt.Sprintf(`{"text":%q}`, token))
		b.press("Enter")
	}
	enter("barley")
	b.await("[role=alert]", "That token is wrong.")
	b.checkPage()
	enter("sesame")
	b.await("#history", "GPU 095% · 58.6 GiBmean")
	b.await("#free", "Choose an hour")

	// The keyboard.
	const spoken = "document.activeElement.ariaValueText"
	b.tabTo("#history [role=slider]")
	b.press("ArrowLeft", "ArrowDown")
	later := b.eval(spoken)
	b.press("ArrowLeft")
	if earlier := b.eval(spoken); earlier == later || !strings.HasSuffix(earlier, "; GPU 0: 95% · 58.6 GiB; GPU 1: 0% · 0.0 GiB") {
		t.Errorf("a screen reader says %q, and one step back %q", later, earlier)
	}
	b.press("ArrowRight")
	b.awaitValue(spoken, later)
	b.press("Escape")
	b.await("#history time", "mean")
	b.tabTo("#free [role=slider]")
	b.press("ArrowRight", "ArrowDown", "ArrowRight", "ArrowRight")
	b.await("#free .reading", "Tue 02:00: 50% of the GPUs were free")
	b.press("End", "ArrowLeft", "ArrowUp", "ArrowUp")
	b.await("#free .reading", "Mon 22:00: 50%")
	b.checkPage()

	// A finger.
	b.usePhone(360)
	b.tap("#spans [value=week]")
	b.awaitValue(`document.querySelector("#history [role=slider]").ariaValueMax`, "167")
	b.tap(".map .cell:nth-of-type(58)")
	b.await("#free .reading", "Wed 09:00: 50%")
	b.tap("#history .plot")
	b.await("#history", "Show the means")
	tapped := b.text("#history .readout")
	if !regexp.MustCompile(`^95% · 58.6 GiB\w+ \d\d:\d\d\n`).MatchString(tapped) {
		t.Errorf("a tap shows %q, and should show the figures with their time", tapped)
	}
	b.checkPage()

	// A stop, after which every part of the page is drawn again.
	h.Watcher().Signal(syscall.SIGTERM)
	h.Watcher().Wait()
	b.await("#problems", "The watcher does not answer.")
	b.awaitValue(`[document.body.className, document.getElementById("pulse").textContent]`, "lost,stale")
	b.checkPage()
	h.Watch()
	b.await("#pulse", "live")
	if page := b.text("body"); strings.Contains(page, "does not answer") {
		t.Errorf("the page is live, and says %q", page)
	}
	b.await("#history .readout", tapped)
	b.await("#free .reading", "Wed 09:00: 50%")

	b.eval(`window.unreloaded = "yes"`)
	b.call("Page.reload", "{}")
	b.awaitValue(`[window.unreloaded, document.querySelector("#spans [aria-pressed=true]")?.value, document.querySelector("#history [role=slider]")?.ariaValueMax]`, ",week,167")
}

func TestTheDashboardNamesEveryoneInFull(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 3)
	h.Configure("web: {listen: 0}")
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	var aliases []string
	run := func(gpu int, user, program string, p driver.Process) {
		if err := os.Symlink("/bin/sh", h.Path(program)); err != nil {
			t.Fatal(err)
		}
		p.PID = h.Start(h.Program(h.Path(program), "-c", "sleep 3600; :")).PID
		h.Driver.AddProcess(gpu, p)
		const format = `"user":%q,"command":%q`
		aliases = append(aliases, fmt.Sprintf(format, me.Username, program), fmt.Sprintf(format, user, program))
	}
	for i := range 6 {
		run(0, "alice", fmt.Sprint("small", i), driver.Process{Memory: 500 - i})
	}
	run(0, "a.long.user.name.one", "large", driver.Process{Memory: 68 << 10})
	run(1, "a.long.user.name.two", "viewer", driver.Process{Memory: 2 << 10, Kind: sampler.Graphics})
	h.Watch()

	h.Submit("--name", "bert large", "--gpu-ids", "2", "--array", "1-2", "--", "sh", "-c", "exit 3")
	h.AwaitJob("1", "failed")
	h.AwaitJob("2", "failed")
	h.Run("acquire", "--gpu-ids", "2", "--ttl", "2h30m", "--note", "for my thesis")
	h.Run("retry", "2")
	h.Run("pause", "2")
	h.Submit("--name", "bert small", "--gpu-ids", "2", "--array", "1-2", "--", "true")

	longName := strings.Repeat("long.name", 5)
	b := openBrowser(h, openTunnel(h, append(aliases, fmt.Sprintf(`"user":%q`, me.Username), fmt.Sprintf(`"user":%q`, longName))...))
	b.await(".card:nth-child(1) div > .holder:first-child", "a.long.user.name.onelarge68.0 GiB")
	b.await(".card:nth-child(2) .holder", "a.long.user.name.twoviewergraphics")
	b.await(".card.leased .terms", "m left · for my thesis")
	b.await("#queue", "1–2 bert large1 paused; ")
	b.await("#queue", "1 failed; job 1: exit code 3")
	b.await("#queue", "4–5 bert small2 queued; ")
	b.await("#queue", longName)
	b.checkPage()

	b.usePhone(640)
	b.awaitValue(`[...document.querySelectorAll(".job .what")].every(e => e.offsetWidth > 250)`, "true")
	b.checkPage()

	b.usePhone(360)
	b.await("summary", "1 more, of alice")
	b.tap("summary")
	h.Run("cancel", "4-5")
	b.await("#summary", "1 waiting")
	b.awaitValue(`document.querySelector("details .holder").checkVisibility()`, "true")
	b.checkPage()
}
