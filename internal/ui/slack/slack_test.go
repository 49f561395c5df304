package slack

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func TestEachMemberHasABurstAndThenAPace(t *testing.T) {
	var l limiter
	allowed := func(member string, after time.Duration) (n int) {
		for l.allow(member, noon.Add(after)) {
			n++
		}
		return n
	}
	got := []int{allowed("a", 0), allowed("b", 0), allowed("a", 2*time.Second), allowed("a", 6*time.Second), allowed("a", time.Hour)}
	if want := []int{10, 10, 0, 2, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBackoffGrowsUntilAConnectionLasts(t *testing.T) {
	var b backoff
	var waits []time.Duration
	now := noon
	for range 100 {
		waits = append(waits, b.next(now))
		now = now.Add(waits[len(waits)-1] + callTimeout)
	}
	if got := fmt.Sprint(waits[:7], waits[99]); got != "[0s 0s 0s 250ms 500ms 1s 2s] 30s" {
		t.Errorf("the waits are %s", got)
	}
	if wait := b.next(now.Add(time.Minute)); wait != 0 {
		t.Errorf("a refresh waits for %v", wait)
	}
}

func TestRecentForgetsOnlyWhatIsOld(t *testing.T) {
	var r recent
	got := []bool{r.add("a", noon), r.add("a", noon), r.add("a", noon.Add(61*time.Minute)), r.add("a", noon.Add(3*time.Hour))}
	if want := []bool{true, false, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnAnswerOfAnySizeFitsAMessage(t *testing.T) {
	long := strings.Repeat("<é&\x1b", 2000)
	for name, a := range map[string]answer{
		"many lines": {{title: long, lines: slices.Repeat([]string{long}, 500)}},
		"many parts": slices.Repeat(answer{{title: "host", lines: []string{"GPU"}}}, 200),
	} {
		blocks := a.message().Blocks.BlockSet
		if len(blocks) > 50 || blocks[len(blocks)-1].BlockType() != slack.MBTContext {
			t.Errorf("%s: there are %d blocks, or the cut is not told", name, len(blocks))
		}
		for _, block := range blocks {
			text, limit := plain("context"), 3000
			switch b := block.(type) {
			case *slack.HeaderBlock:
				text, limit = b.Text, 150
			case *slack.SectionBlock:
				text = b.Text
			}
			if len(text.Text) > limit || text.Type != slack.PlainTextType || strings.ContainsAny(text.Text, "<\x1b") {
				t.Errorf("%s: a block has %+v", name, text)
			}
		}
	}
}

func TestErrorsShowNoSecret(t *testing.T) {
	err := &url.Error{Op: "Post", URL: "http://127.0.0.1/responses/secret", Err: errors.New("bad xoxb-1 and xapp-2")}
	if got := describe(config.SlackApp{Token: "xoxb-1", AppToken: "xapp-2"}, err); got != "bad *** and ***" {
		t.Errorf("got %q", got)
	}
}

func TestReserveAsksTheFullestHostWithRoom(t *testing.T) {
	host := func(name string, free int) model.Host {
		h := model.Host{Name: name, Snapshot: &sampler.Snapshot{}}
		for i := range free {
			h.Snapshot.GPUs = append(h.Snapshot.GPUs, sampler.GPU{Index: i, Processes: []sampler.Process{}, MemoryUsed: sampler.Known(0)})
		}
		return h
	}
	stale := host("stale", 8)
	stale.Stale = true
	for count, want := range map[int]string{1: "one two four", 2: "two four six", 5: "six", 7: "six"} {
		var names []string
		for _, h := range bestHosts([]model.Host{host("four", 4), host("none", 0), host("one", 1), host("six", 6), stale, host("two", 2)}, count) {
			names = append(names, h.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("for %d GPUs it asks %s, want %s", count, got, want)
		}
	}
}
