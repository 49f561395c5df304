package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/setup"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/sim"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/notify"
)

// One file shows every built-in message in full, so that the wording is reviewed in one
// place. Each part of it is a transcript that prints nothing but messages.
func TestWording(t *testing.T) {
	const path, divider = "testdata/messages/wording.txt", "\n####\n"
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(string(want), divider)
	last := len(parts) - 1
	parts[last] = messagesFromOutsideTheCore(t)
	for i, part := range parts[:last] {
		world := sim.New()
		world.ShowOnlyMessages()
		var failure error
		parts[i], failure = world.Transcribe(part)
		err = errors.Join(err, failure)
	}
	got := strings.Join(parts, divider)
	if err == nil && *update {
		err, want = os.WriteFile(path, []byte(got), 0o644), []byte(got)
	}
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%s differs; run with -update, and read the change: %v\n%s", path, err, diff)
	}
}

type inbox chan notify.Message

func (in inbox) Send(_ context.Context, m notify.Message) error {
	in <- m
	return nil
}

func messagesFromOutsideTheCore(t *testing.T) (part string) {
	synctest.Test(t, func(t *testing.T) {
		in := make(inbox, 1)
		show := func(title string, m notify.Message) {
			part += fmt.Sprintf("# %s\n  %s\n", title, strings.ReplaceAll(sim.Quote(m), "\n", "\n  "))
		}
		if err := setup.SendTest(t.Context(), in, "mail", "gpu01"); err != nil {
			t.Fatal(err)
		}
		show("init, and check --send", <-in)

		box := outbox.New(func(outbox.Result) {})
		defer box.Close()
		box.SetNotifiers(map[string]notify.Notifier{"mail": in})
		for i := range 9 {
			e := event.Event{Host: "gpu01", Rule: "gpu-free", Message: []string{"GPU 0 is free (79 GiB)", "GPU 0 is in use"}[i%2]}
			box.Add(model.Delivery{ID: fmt.Sprint(i), Notifier: "mail", Created: time.Now(), Message: notify.Compose(e)})
			if time.Sleep(2 * time.Second); i < 5 {
				<-in
			}
		}
		show("A digest", <-in)
	})
	return part
}
