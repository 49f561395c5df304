package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

var dashboardAddress = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)

// dashboardIn waits until output names the dashboard, and returns its address.
func dashboardIn(t testing.TB, output func() string) (address string) {
	t.Helper()
	testkit.Eventually(t, "the dashboard's address is told", func() bool { address = dashboardAddress.FindString(output()); return address != "" })
	return address
}

func fetchPage(t testing.TB, address string) (status int, body string) {
	t.Helper()
	response, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func TestTheDashboardFollowsAFleetInABrowser(t *testing.T) {
	t.Parallel()
	const fleet = "store: {redis: %q, key_file: %s}\n"
	h, other, redis := lab.New(t, 2), lab.New(t, 1), redisserver.Start(t)
	h.Configure(fleet+`
host: gpu01
history: {every: 200ms}
web: {listen: 0, token: "open+sesame="}
rules: [{name: start-jobs, when: idle, do: [launch]}]
`, redis.URL(), h.Path("key"))
	other.Configure(fleet+"host: gpu02", redis.URL(), h.Path("key"))
	if err := os.Symlink("/bin/sh", h.Path("<script>")); err != nil {
		t.Fatal(err)
	}
	marked := h.Start(h.Program(h.Path("<script>"), "-c", "sleep 3600; : secret-argument"))
	h.Driver.AddProcess(0, driver.Process{PID: marked.PID, Memory: 60000, Util: 95})
	h.Watch()
	other.Watch()
	const markup = `<img src=x onerror="document.body.remove()">`
	h.Env = append(h.Env, "KEY=secret-variable")
	id := h.Submit("--name", markup, "--gpu-ids", "0", "--", "sh", "-c", "echo secret-output; sleep 3600")
	h.Submit("--gpu-ids", "0", "--param", "key=secret-1,secret-2,secret-3", "--", "sleep", "{key}")

	address := dashboardIn(t, h.Log)
	b := openBrowser(h, address+"?token=open+sesame=")
	b.await(".card.busy", "<script>")
	b.await("#queue", markup)
	b.await("#queue", "3 queued; ")
	b.await("#queue .reason", "GPU 0: used outside the queue")
	b.await("#events", markup)
	b.await("#rules", "start-jobs firing for GPU 1")
	b.await("#summary", "2 of 3 GPUs free")
	b.await("#pulse", "live")
	b.await("#history", "GPU 095% · 58.6 GiB")
	if got := b.eval(`[location.href, document.cookie, document.querySelectorAll("main img, main script").length]`); got != address+",,0" {
		t.Errorf("the address, the cookies that scripts can read and the elements made of text are %s", got)
	}
	b.usePhone(360)
	if width := b.eval("document.documentElement.scrollWidth"); width != "360" {
		t.Errorf("on a phone of 360 pixels the page takes %s", width)
	}

	b.eval(`window.unreloaded = "yes"`)
	marked.Kill()
	other.Run("stop")
	b.await(".card.leased", "job "+id)
	b.await("#events", "has started on GPU 0")
	b.await(".host.stale", "gpu02")
	b.await("#summary", "1 of 3 GPUs free")
	b.checkPage()
	if all := b.text("body") + h.Log(); strings.Contains(all, "secret-") || strings.Contains(all, "sesame") {
		t.Errorf("a secret shows in:\n%s", all)
	}

	h.Watcher().Signal(syscall.SIGTERM)
	b.await("#pulse", "stale")
	b.await("#problems", "The watcher does not answer.")
	if b.eval("window.unreloaded") != "yes" || len(b.complaints) > 0 {
		t.Errorf("the page was reloaded, or the browser complains: %q", b.complaints)
	}
}

func TestMetricsSuitPrometheusAndLeaveOutWhatIsUnknown(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure(`
sampler: {interval: 100ms}
web: {listen: 0}
notifiers: {note: {type: command, command: ["true"]}}
rules: [{name: busy, when: util > 90, do: [{notify: note}]}]
`)
	h.Outsider(0)
	h.Watch()
	h.Submit("--gpu-ids", "0", "--", "true")
	address := dashboardIn(t, h.Log)
	var metrics string
	scrape := func(series string) {
		t.Helper()
		testkit.Eventually(t, "the metrics have "+series, func() bool {
			_, metrics = fetchPage(t, address+"metrics")
			return strings.Contains(metrics, series+"\n")
		})
	}
	onGPU := func(name string, gpu int) string {
		return fmt.Sprintf(`gpuwatch_gpu_%s{gpu="%d",uuid=%q} `, name, gpu, driver.UUID(gpu))
	}
	for _, series := range []string{
		onGPU("utilization_ratio", 0) + "0.95", onGPU("idle", 0) + "0", onGPU("idle", 1) + "1",
		fmt.Sprintf(`gpuwatch_user_memory_bytes{user=%q} 6.291456e+10`, h.Jobs()[0].User),
		`gpuwatch_jobs{state="queued"} 1`, `gpuwatch_rule_firing{rule="busy"} 1`, `gpuwatch_deliveries_total{notifier="note",result="delivered"} 1`,
	} {
		scrape(series)
	}
	if status, body := fetchPage(t, address+"healthz"); status != http.StatusOK {
		t.Errorf("a healthy watcher answers %d %s", status, body)
	}
	manual, _ := os.ReadFile("../../docs/dashboard.md")
	for _, match := range regexp.MustCompile(`# TYPE (\S+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(manual), "| `"+match[1]+"` |") {
			t.Errorf("docs/dashboard.md lacks %s", match[1])
		}
	}
	t.Run("promtool", func(t *testing.T) {
		cmd := h.Program(testkit.Program(t, "promtool"), "check", "metrics")
		cmd.Stdin = strings.NewReader(metrics)
		if said, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, said)
		}
	})

	h.Driver.Lose(1)
	if scrape(onGPU("healthy", 1) + "0"); strings.Contains(metrics, onGPU("utilization_ratio", 1)) {
		t.Errorf("a lost GPU has readings:\n%s", metrics)
	}
	h.Driver.Hang(true)
	if scrape("gpuwatch_sampler_up 0"); strings.Contains(metrics, "gpuwatch_gpu_") {
		t.Errorf("a driver that hangs has readings:\n%s", metrics)
	}
	if status, body := fetchPage(t, address+"healthz"); status != http.StatusServiceUnavailable {
		t.Errorf("with a driver that hangs it answers %d %s", status, body)
	}
	if _, now := fetchPage(t, address+"api/now"); strings.Count(now, `"state":"stale","util":null`) != 2 {
		t.Errorf("with a driver that hangs both cards should be stale: %s", now)
	}
}

func TestATakenDashboardPortStopsAWatcherButNoDryRun(t *testing.T) {
	t.Parallel()
	first, second := lab.New(t, 1), lab.New(t, 1)
	first.Configure("web: {listen: 0}")
	first.Watch()
	taken := strings.Trim(strings.TrimPrefix(dashboardIn(t, first.Log), "http:"), "/")
	second.Configure("web: {listen: %q}", taken)
	second.Refused(3, taken+": another program listens there; set web.listen", "watch")
	if second.Watch("--dry-run"); strings.Contains(second.Log(), "dashboard") {
		t.Errorf("a dry run serves a dashboard:\n%s", second.Log())
	}
}
