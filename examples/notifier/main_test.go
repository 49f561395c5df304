package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/simulated"
)

func TestWritesOnceTwoGPUsAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "messages")
		source := simulated.New("gpu01", 2)
		source.Stage(1, sampler.Process{PID: 7, Kind: sampler.Compute, Memory: sampler.Known(1024)})
		time.AfterFunc(5*time.Second, func() { source.Stage(1) })

		start := time.Now()
		if err := run(t.Context(), source, path); err != nil {
			t.Fatal(err)
		}
		if waited := time.Since(start); waited < 7*time.Second {
			t.Errorf("wrote after %v, before GPU 1 had been free for 2s", waited)
		}
		got, _ := os.ReadFile(path)
		for _, want := range []string{"gpu01: GPUs 0 and 1 are free", "\nRule: two-free"} {
			if !strings.Contains(string(got), want) {
				t.Errorf("%q is missing from:\n%s", want, got)
			}
		}
	})
}

func TestTheTypeIsRegistered(t *testing.T) {
	settings, ok := notify.NewSettings("file")
	if !ok {
		t.Fatal("there is no type file")
	}
	if _, err := settings.Notifier(); err == nil {
		t.Error("settings without a path were accepted")
	}
}
