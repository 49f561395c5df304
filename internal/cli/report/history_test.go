package report

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

func writeHistory(t testing.TB, samples ...*sampler.Snapshot) string {
	dir := t.TempDir()
	w, err := history.Open(dir, history.Options{})
	must(t, err)
	for _, s := range samples {
		must(t, w.Sample(s))
	}
	must(t, w.Close())
	return dir
}

// unevenDays has samples at odd times, and some outages.
func unevenDays() (samples []*sampler.Snapshot) {
	random := rand.New(rand.NewPCG(1, 2))
	for hour := 0.0; hour < 48; hour += random.ExpFloat64() * 0.4 {
		s := at(hour, gpu(0, random.Float64()*10, process("alice", random.Float64()), process("bob", 1)), gpu(1, 0))
		s.Spacing = 20 * time.Minute
		samples = append(samples, s)
	}
	return samples
}

func digests(dir string) []string {
	paths, _ := filepath.Glob(dir + "/*" + digestSuffix)
	return paths
}

func TestTheCacheChangesNoSum(t *testing.T) {
	samples := unevenDays()
	dir := writeHistory(t, samples...)
	check := func(when string) {
		t.Helper()
		for _, q := range []Query{{}, {Since: at(7).Time, Until: at(30).Time}, {Since: at(13.3).Time, Until: at(31.7).Time}} {
			got, err := Summarize(dir, q)
			must(t, err)
			if diff := cmp.Diff(sum(t, q, samples...), got, cmpopts.EquateApprox(1e-9, 1e-6)); diff != "" {
				t.Fatalf("%s, since %v:\n%s", when, q.Since, diff)
			}
		}
	}
	check("at first")
	check("from the cache")
	must(t, os.WriteFile(digests(dir)[0], []byte(`{"vers`), 0o644))
	check("with a torn cache")

	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("elsewhere", 5*3600+20*60)
	check("in a zone whose hours begin elsewhere")

	for _, path := range digests(dir) { // root can write anywhere, but not over a folder
		must(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o755)))
	}
	check("with a cache that cannot be written")
	if Index(context.Background(), dir) == nil {
		t.Error("Index kept quiet about a cache that it cannot write")
	}
}

func TestIndexSparesTheReading(t *testing.T) {
	dir := writeHistory(t, unevenDays()...)
	must(t, Index(context.Background(), dir))
	want, err := Summarize(dir, Query{})
	must(t, err)
	packed, _ := filepath.Glob(dir + "/*.gz")
	for _, path := range packed {
		info, _ := os.Stat(path)
		must(t, os.WriteFile(path, make([]byte, info.Size()), 0o644))
	}
	got, err := Summarize(dir, Query{})
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	must(t, errors.Join(os.Remove(packed[0]), os.Truncate(packed[1], 20), Index(context.Background(), dir)))
	if n := len(digests(dir)); n != len(packed)-1 {
		t.Errorf("%d digests for %d files", n, len(packed)-1)
	}
	if got, _ := Summarize(dir, Query{}); len(got.Notes) != 1 || !strings.Contains(got.Notes[0], packed[1]) {
		t.Errorf("a damaged file gave the notes %q", got.Notes)
	}
}

func TestANewerHistoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/samples-2026-03-02T00Z-001.jsonl", []byte(`{"type":"sample","version":2}`+"\n"), 0o644))
	if _, err := Summarize(dir, Query{}); !errors.Is(err, history.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestHours(t *testing.T) {
	busy, free := gpu(0, 80, process("alice", 1)), gpu(0, 0)
	busy.MemoryUsed, free.MemoryUsed = sampler.Known(4000), sampler.Known(0)
	dir := writeHistory(t, at(0, busy), at(1, busy), at(1.25, free), at(20, sampler.GPU{}))
	got, err := Hours(dir, at(1.5).Time)
	must(t, err)
	want := []Hour{
		{Start: at(1).Time, Util: sampler.Known(20), Memory: sampler.Known(1000), Held: 900, Free: 2700, Observed: 3600},
		{Start: at(2).Time, Util: sampler.Known(0), Memory: sampler.Known(0), Free: 900, Observed: 900},
		{Start: at(20).Time, Observed: 3600},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(sampler.Reading{})); diff != "" {
		t.Error(diff)
	}
}
