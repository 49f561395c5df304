package core_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/sim"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the core does now")

func TestMain(m *testing.M) {
	time.Local = time.UTC // messages have clock times
	os.Exit(m.Run())
}

// Each file in testdata is a story, with what the watchers did at each turn of it.
// sim/script.go has the commands.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there is no transcript")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got, err := sim.New().Transcribe(string(want))
			switch {
			case err != nil:
				t.Errorf("%s\n%v", got, err)
			case *update:
				err = os.WriteFile(path, []byte(got), 0o644)
				if err != nil {
					t.Error(err)
				}
			case got != string(want):
				t.Errorf("%s differs; run with -update, and read the change. Now:\n%s", path, got)
			}
		})
	}
}
