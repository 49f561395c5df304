package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var midnight = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleAt(d time.Duration) *sampler.Snapshot {
	return &sampler.Snapshot{Time: midnight.Add(d), Host: "gpu01", GPUs: []sampler.GPU{{Util: sampler.Known(50)}}}
}

// write runs one Writer, and gives it a sample at each of these times.
func write(t *testing.T, dir string, o Options, times ...time.Duration) {
	t.Helper()
	w, err := Open(dir, o)
	must(t, err)
	for _, d := range times {
		must(t, w.Sample(sampleAt(d)))
	}
	must(t, w.Close())
}

func every(step time.Duration, n int) (times []time.Duration) {
	for i := range n {
		times = append(times, time.Duration(i)*step)
	}
	return times
}

// story words what Read yields.
func story(dir string, q Query) (words []string) {
	for r, err := range Read(dir, q) {
		switch {
		case err != nil:
			words = append(words, strings.ReplaceAll(err.Error(), dir+"/", ""))
		case r.Event != nil:
			words = append(words, r.Event.Message)
		default:
			words = append(words, r.Sample.Time.Sub(midnight).String())
		}
	}
	return words
}

func names(t *testing.T, dir string) (list []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return list
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func appendTo(t *testing.T, path, text string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	must(t, err)
	_, err = file.WriteString(text)
	must(t, errors.Join(err, file.Close()))
}

const firstFile = "samples-2026-03-02T00Z-001.jsonl"

func TestRotatesCompressesAndReadsInOrder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "history")
	defer syscall.Umask(syscall.Umask(0o077))
	w, err := Open(dir, Options{})
	must(t, err)
	for i, d := range every(4*time.Hour, 3) {
		must(t, w.Event(event.Event{Type: event.RuleFired, Time: midnight.Add(d), Message: fmt.Sprint("event ", i)}))
		must(t, w.Sample(sampleAt(d)))
	}
	must(t, w.Close())

	expect(t, names(t, dir), "events-2026-03-02T00Z-001.jsonl.gz", "events-2026-03-02T06Z-001.jsonl",
		firstFile+".gz", "samples-2026-03-02T06Z-001.jsonl")
	for _, name := range append(names(t, dir), ".") {
		if info, _ := os.Stat(filepath.Join(dir, name)); info.Mode()&0o044 != 0o044 {
			t.Errorf("%s has mode %v, which others cannot read", name, info.Mode())
		}
	}
	expect(t, story(dir, Query{}), "0s", "event 0", "4h0m0s", "event 1", "8h0m0s", "event 2")
	expect(t, story(dir, Query{Samples: true, Since: midnight.Add(4 * time.Hour), Until: midnight.Add(8 * time.Hour)}), "4h0m0s")

	// A query does not so much as open the files that it has no use for.
	must(t, os.WriteFile(filepath.Join(dir, firstFile+".gz"), []byte("not gzip at all"), 0o644))
	expect(t, story(dir, Query{Events: true}), "event 0", "event 1", "event 2")
	expect(t, story(dir, Query{Since: midnight.Add(6 * time.Hour)}), "8h0m0s", "event 2")
	expect(t, story(dir, Query{Samples: true}), "read "+firstFile+".gz: gzip: invalid header", "8h0m0s")
}

func TestTornAndBadLinesSpoilNothing(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, 0)
	appendTo(t, filepath.Join(dir, firstFile), "junk\n"+strings.Repeat("x", 3*maxLine)+"\n"+`{"type":"sample","ti`)
	bad := []string{"0s", firstFile + ":2: not valid JSON", firstFile + ":3: the line is over the limit of 1 MiB"}
	expect(t, story(dir, Query{}), bad...)
	write(t, dir, Options{}, time.Second)
	expect(t, story(dir, Query{}), append(bad, "1s")...)
}

func TestALongFileKeepsItsOrderAndItsLineNumbers(t *testing.T) {
	dir := t.TempDir()
	times := every(time.Second, 10*batchLines+1)
	write(t, dir, Options{}, times...)
	appendTo(t, filepath.Join(dir, firstFile), "\njunk\n")
	var want []string
	for _, d := range times {
		want = append(want, d.String())
	}
	expect(t, story(dir, Query{}), append(want, fmt.Sprintf("%s:%d: not valid JSON", firstFile, len(times)+2))...)
}

func TestCrashInMidCompression(t *testing.T) {
	for _, left := range []string{".gz.tmp", ".gz"} {
		dir := t.TempDir()
		plain := filepath.Join(dir, firstFile)
		write(t, dir, Options{}, 0)
		must(t, gzipFile(plain, plain+left))
		if left == ".gz.tmp" {
			must(t, os.Truncate(plain+left, 20))
		}
		expect(t, story(dir, Query{}), "0s")
		write(t, dir, Options{}, time.Second, period)
		expect(t, story(dir, Query{}), "0s", "1s", "6h0m0s")
		if got := names(t, dir); got[0] != firstFile+".gz" || slices.Contains(got, firstFile+".gz.tmp") {
			t.Errorf("after a crash that left %s, the folder holds %q", left, got)
		}
	}
}

func TestRecoversFromAFullDiskAndARemovedFolder(t *testing.T) {
	// The limit below binds a whole process, in which go test has a log of its own.
	if alone := "-test.run=^" + t.Name() + "$"; !slices.Equal(os.Args[1:], []string{alone}) {
		if out, err := exec.Command(os.Args[0], alone).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	dir := filepath.Join(t.TempDir(), "history")
	w, err := Open(dir, Options{})
	must(t, err)
	defer w.Close()
	must(t, w.Sample(sampleAt(0)))

	// As on a full disk, the kernel takes part of the line and refuses the rest.
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(MarshalSample(sampleAt(0))) + 50), Max: limit.Max}))
	err = w.Sample(sampleAt(time.Second))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, syscall.EFBIG) {
		t.Fatalf("a write past the limit gave %v", err)
	}
	must(t, w.Sample(sampleAt(2*time.Second)))
	expect(t, story(dir, Query{}), "0s", "2s")

	must(t, os.RemoveAll(dir))
	must(t, w.Sample(sampleAt(3*time.Second)))
	expect(t, story(dir, Query{}), "3s")
}

func TestBoundedByAge(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, 0, period)
	appendTo(t, filepath.Join(dir, "samples-2026-03-02T00Z-001.cache"), "goes with its file")
	appendTo(t, filepath.Join(dir, "mine.jsonl"), string(MarshalSample(sampleAt(time.Hour))))
	write(t, dir, Options{Keep: period}, 2*period)
	expect(t, names(t, dir), "mine.jsonl", "samples-2026-03-02T06Z-001.jsonl.gz", "samples-2026-03-02T12Z-001.jsonl")
	expect(t, story(dir, Query{}), "1h0m0s", "6h0m0s", "12h0m0s")
}

func TestBoundedBySize(t *testing.T) {
	const limit, samples = 8 << 10, 150
	dir := t.TempDir()
	times := every(time.Second, samples)
	write(t, dir, Options{MaxBytes: limit}, times...)
	var size int64
	for _, name := range names(t, dir) {
		info, _ := os.Stat(filepath.Join(dir, name))
		size += info.Size()
	}
	if size > limit || size < limit/2 {
		t.Errorf("the history takes %d of %d bytes", size, limit)
	}
	got := story(dir, Query{})
	for i, d := range times[samples-len(got):] {
		if got[i] != d.String() {
			t.Fatalf("kept %q, not the latest samples", got)
		}
	}
}

func TestAClockSetBackLosesNothing(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, 5*time.Hour, 7*time.Hour, 5*time.Hour+time.Second, 8*time.Hour)
	expect(t, story(dir, Query{}), "5h0m0s", "5h0m1s", "7h0m0s", "8h0m0s")
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	const content = `{"type":"sample","version":2,"time":7}` + "\n" + `{"type":"sample","version":2,"time":8}` + "\n{"
	appendTo(t, filepath.Join(dir, firstFile), content)
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrNewer) {
		t.Errorf("Open gave %v", err)
	}
	expect(t, story(dir, Query{}), firstFile+":1: history format 2 (this program knows 1): "+ErrNewer.Error())
	if data, _ := os.ReadFile(filepath.Join(dir, firstFile)); !bytes.Equal(data, []byte(content)) {
		t.Errorf("the file now holds %q", data)
	}
}

func TestReadBesideAWriter(t *testing.T) {
	dir := t.TempDir()
	times := every(2*time.Hour, 60)
	w, err := Open(dir, Options{})
	must(t, err)
	defer w.Close()
	var want []string
	for _, d := range times {
		must(t, w.Sample(sampleAt(d))) // every third starts a compression
		want = append(want, d.String())
		expect(t, story(dir, Query{}), want...)
	}
}
