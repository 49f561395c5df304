package e2e

import (
	"fmt"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// awaitBars waits until the bars that a selector finds begin and end at these hours from
// now, as measured on the screen against a timeline of so many days.
func (b *browser) awaitBars(selector string, days int, want string) {
	b.t.Helper()
	b.awaitValue(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(bar => {
		const [box, lane] = [bar, bar.parentElement].map(e => e.getBoundingClientRect());
		return [box.left, box.right].map(x => Math.round(24 * %d * (x - lane.left) / lane.width)).join("-");
	})`, selector, days), want)
}

func TestTheDashboardShowsTheComingDays(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 3)
	h.Configure("web: {listen: 0}")
	h.Outsider(0)
	h.Watch()
	const markup = `<img src=x onerror="document.body.remove()">`
	h.Run("acquire", "--gpu-ids", "1", "--ttl", "6h")
	h.Submit("--gpu-ids", "1", "--time", "1h", "--", "true")
	h.Run("book", "--gpu-ids", "1", "--at", "+12h", "--for", "4h", "--users", "dave", "--note", markup)
	h.Run("book", "--gpus", "2", "--at", "+48h", "--for", "6h", "--weekly", "--until", "+17d")
	h.Run("drain", "--at", "+120h", "--for", "12h")

	b := openBrowser(h, dashboardIn(t, h.Log))
	b.usePhone(1200)
	b.await(".gpus details:nth-child(1) summary", "so far; cannot say when free")
	b.await(".gpus details:nth-child(2) summary", "so far; likely free around ")
	b.await(".gpus details:nth-child(2) summary", " · booked from ")
	b.await(".gpus details:nth-child(3) summary", "GPU 2 free")
	b.await(".bookings", markup)
	b.await(".bookings", "any 2 GPUs from ")
	b.await("#timeline .caption", "1 later booking")
	b.await("#queue", "likely to start around ")
	b.awaitBars(".bar.unsure, .bar.held, .bar.booked", 3, "0-72,0-6,12-16,12-16,48-54")
	b.checkPage()

	// The keyboard.
	b.tabTo("#days [value='7']")
	b.press("Enter")
	b.awaitBars(".bookings .bar", 7, "12-16,48-54,120-132")
	b.tabTo(".gpus details:nth-child(2) summary")
	b.press("Enter")
	b.await("#timeline [open] .more", "Basis: its time limit.")

	// What changes is drawn, and the focus stays.
	h.Run("book", "--cancel", "2")
	b.awaitBars(".bookings .bar", 7, "12-16,120-132")
	b.awaitValue("document.activeElement.parentElement.open", "true")

	// A finger.
	b.usePhone(360)
	b.checkPage()
	b.tap("#days [value='1']")
	b.awaitBars(".bookings .bar", 1, "12-16")
	b.tap(".bookings summary")
	b.await(".bookings [open] .more", ", dave.")
	h.Run("book", "--gpu-ids", "2", "--at", "+0s", "--for", "3h")
	b.await(".gpus details:nth-child(3) summary", "GPU 2 booked until ")
	b.awaitBars(".gpus details:nth-child(3) .bar", 1, "0-3")
	b.checkPage()
}
