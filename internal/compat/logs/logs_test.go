package logs

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// read saves the contents as the files a, b…, and words what is read from them:
// a line for each sample, then the notes or the error.
func read(t testing.TB, o Options, contents ...string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	var paths []string
	for i, content := range contents {
		paths = append(paths, string(rune('a'+i)))
		if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if o.Zone == nil {
		o.Zone = time.UTC
	}
	set, err := Open(paths, o)
	if err != nil {
		return "error: " + err.Error()
	}
	defer set.Close()
	var lines []string
	for s, err := range set.Samples() {
		if err != nil {
			return "error: " + err.Error()
		}
		lines = append(lines, describe(s))
	}
	return strings.Join(append(lines, set.Notes()...), "\n")
}

// describe words a GPU as index:util/memory/power[processes].
func describe(s *sampler.Snapshot) string {
	show := func(r sampler.Reading) string {
		if n, ok := r.Get(); ok {
			return fmt.Sprint(n)
		}
		return "?"
	}
	line := strings.TrimSpace(fmt.Sprint(s.Time.UTC().Format("01-02 15:04:05 "), s.Spacing, " ", s.Host))
	for _, g := range s.GPUs {
		line += fmt.Sprintf(" %d:%s/%s/%s", g.Index, show(g.Util), show(g.MemoryUsed), show(g.Power))
		if g.Error != "" {
			line += "(lost)"
		}
		if g.Processes != nil {
			var words []string
			for _, p := range g.Processes {
				words = append(words, fmt.Sprint(p.User, " ", p.Kind, " ", show(p.Memory)))
			}
			line += fmt.Sprint(words)
		}
	}
	return line
}

func expect(t *testing.T, got string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Split(strings.Join(want, "\n"), "\n"), strings.Split(got, "\n")); diff != "" {
		t.Error(diff)
	}
}

const (
	smiHeader = "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
	smiRows   = `2026/03/14 13:00:00.000, 0, 95 %, 20146 MiB, 250.50 W
2026/03/14 13:00:00.004, 1, [N/A], 3 MiB, 31.00 W
2026/03/14 13:00:10.000, 0, 0 %, 20146 MiB, 60.25 W
2026/03/14 13:00:10.004, 1, [N/A], 3 MiB, 31.00 W
`
	smiRead = "03-14 13:00:00 10s 0:95/20146/250.5 1:?/3/31\n03-14 13:00:10 10s 0:0/20146/60.25 1:?/3/31"

	gpustatLog = `{"query_time": "2026-03-14 13:00:00.000001", "gpus": [{"index": 0, "utilization.gpu": 95, "memory.used": 900, "power.draw": 250, "processes": [{"username": "alice", "command": "python", "gpu_memory_usage": 400, "pid": 7}, {"username": "root", "command": "Xorg", "gpu_memory_usage": null, "pid": 8}]}]}
{"query_time": "2026-03-14T13:01:00.000001", "extra": "}{\"", "gpus": [{"index": "0", "utilization.gpu": "0", "memory.used": "500", "power.draw": null, "processes": "Not Supported"}, {"index": 1, "name": "((Unknown Error))", "processes": []}]}
`
	gpustatRead = "03-14 13:00:00 1m0s 0:95/900/250[alice compute 400 root graphics ?]\n03-14 13:01:00 1m0s 0:0/500/? 1:?/?/?(lost)"

	gpuStatusLog = `{"cur_time": "2026-03-14 13:00:00", "all_gpu_status": [{"device": "Tesla T4", "total_mem_GB": 16, "used_mem_GB": 1.125, "powerusage_W": 30.5}], "all_processes_status": [{"pid": 7, "create_time": 1773490000.5, "name": "python", "user": "bob", "used_mem_GB": 0.5}]}
{"cur_time": "2026-03-14 13:00:05", "all_gpu_status": [{"device": 0, "used_mem_GB": 1}, {"device": 1, "used_mem_GB": 2}], "all_processes_status": []}
`
	nativeLog = `{"type":"sample","version":1,"time":"2026-03-14T14:00:00+01:00","host":"gpu01","spacing_ns":3000000000,"gpus":[{"index":0,"util":1,"processes":[]}]}
{"type":"rule.fired","time":"2026-03-14T13:00:01Z","version":1}
{"time": "2026-03-14T13:00:20Z", "type": "sample", "host": "gpu01", "gpus": [{"index": 0, "util": 2}]}
`
)

func replace(s string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(s) }

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(s))
	w.Close()
	return b.String()
}

func utf16(s string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	s, _ = unicode.UTF16(order, mark).NewEncoder().String(s)
	return s
}

func TestEveryFormatAsPeopleSaveIt(t *testing.T) {
	for clean, want := range map[string]string{
		smiHeader + smiRows: smiRead,
		dmonLog:             dmonRead,
		gpustatLog:          gpustatRead,
		gpuStatusLog:        "03-14 13:00:00 5s 0:?/1152/30.5[bob compute 512]\n03-14 13:00:05 5s 0:?/1024/? 1:?/2048/?",
		nativeLog:           "03-14 13:00:00 3s gpu01 0:1/?/?[]\n03-14 13:00:20 20s gpu01 0:2/?/?",
	} {
		for name, saved := range map[string]string{
			"clean":         clean,
			"gzip":          gzipped(clean[:50]) + gzipped(clean[50:]),
			"CRLF and BOM":  byteOrderMark + replace(clean, "\n", "\r\n"),
			"CR":            replace(clean, "\n", "\r"),
			"UTF-16":        gzipped(utf16(clean, unicode.LittleEndian, unicode.UseBOM)),
			"bare UTF-16BE": utf16(clean, unicode.BigEndian, unicode.IgnoreBOM),
			"empty rows":    "\n" + replace(clean, "\n", " \n\n,,,\n"),
			"no last end":   strings.TrimSpace(clean),
		} {
			t.Run(name, func(t *testing.T) { expect(t, read(t, Options{}, saved), want) })
		}
		expect(t, read(t, Options{}, "GPU log, March\n\n"+clean), want, "a: skipped 1 line of other text above line 3")
	}
}

func TestTablesAsPeopleHaveThem(t *testing.T) {
	clean := smiHeader + smiRows
	for name, log := range map[string]string{
		"no units":         replace(clean, " [%]", "", " [MiB]", "", " [W]", "", " %", "", " MiB", "", " W", ""),
		"German":           replace(clean, ", ", ";", ".50", ",5", ".25", ",25", "20146", "20.146", "2026/03/14", "14.03.2026"),
		"American":         replace(clean, "20146 MiB", `"20,146"`, " %", "%", "2026/03/14 13", "3/14/26 1", ".000,", " PM,", ".004,", " PM,"),
		"French":           replace(clean, ", ", "\t", "20146", "20\u202f146", "2026/03/14", "14/03/2026"),
		"month's name":     replace(clean, "2026/03/14", "Sat 14 Mar 2026"),
		"offset":           replace(clean, "2026/03/14 13:00", "2026-03-14T18:30", ".000,", "+0530,", ".004,", " +05:30,"),
		"epoch":            replace(clean, "2026/03/14 13:00:", "17734932"),
		"header respelled": "Timestamp,INDEX,utilization gpu (%),memory_used,Power.Draw,\n" + smiRows,
		"header repeated":  replace(clean, "2026/03/14 13:00:10.000", smiHeader+"2026/03/14 13:00:10.000"),
		"columns change":   replace(clean, "2026/03/14 13:00:10.000", "pstate, "+smiHeader+"P0, 2026/03/14 13:00:10.000", "2026/03/14 13:00:10.004", "P8, 2026/03/14 13:00:10.004"),
		"date apart":       replace(clean, "timestamp", "Date, Time", "2026/03/14 ", "2026/03/14, "),
		"UUIDs":            replace(clean, "index", "uuid", "0, 0, ", "0, GPU-b, ", "4, 1, ", "4, GPU-a, "),
		"other unknowns":   replace(clean, "00.004, 1, [N/A]", "00.004, 1, [GPU is lost]", "[N/A]", "N/A"),
	} {
		t.Run(name, func(t *testing.T) { expect(t, read(t, Options{}, log), smiRead) })
	}
	expect(t, read(t, Options{Columns: []string{"timestamp", "index", "utilization.gpu", "memory.used", "power.draw"}}, smiRows), smiRead)
}

func TestObjectsAsPeopleHaveThem(t *testing.T) {
	indented := replace(gpustatLog, `{"query`, "{\n  \"query", `[{`, "[\n    {\n      ", "]}\n", "\n  ]\n}\n")
	for name, log := range map[string]string{
		"indented":     indented,
		"run together": replace(gpustatLog, "\n", ""),
		"both":         replace(indented, "}\n{", "}{"),
		"a list":       "[\n" + replace(gpustatLog, "}\n{", "},\n{") + "]",
	} {
		t.Run(name, func(t *testing.T) { expect(t, read(t, Options{}, log), gpustatRead) })
	}
	expect(t, read(t, Options{}, indented[:90]+"\n"+indented), gpustatRead, "a:1: the JSON object is cut short", "a: skipped 1 bad line")
}

func TestBadLinesAreNamedAndStopNothing(t *testing.T) {
	expect(t, read(t, Options{}, smiHeader+"Unable to determine the device handle\n"+strings.Repeat("x", 5*maxLine)+"\n"+
		"2026/02/30 13:00:00.000, 0, 1 %, 1 MiB, 1.00 W\n2026/03/14 12:00:00.000, 0, 950 %, 1 MiB, 1.00 W\n"+
		smiRows+"2026/03/14 13:00:20.000, 0, 0 %, 20146 MiB, 6"),
		smiRead,
		"a:2: the line has 1 of 5 columns",
		"a:3: over the limit of 1 MiB for a line or a JSON object",
		`a:4: "2026/02/30 13:00:00.000" is not a date and time`,
		`a:5: utilization.gpu: "950 %" is not a percentage`,
		"a:10: the last line seems to be cut short",
		"a: skipped 5 bad lines")

	expect(t, read(t, Options{}, gpustatLog[:70]+"\n{}\n{\"query_time\": \"\\u001b\", \"gpus\": []}\n"+gpustatLog+"oops\n"),
		gpustatRead,
		"a:1: the JSON object is cut short",
		`a:2: not a sample: it has no "type", "query_time" or "cur_time"`,
		`a:3: query_time: "\x1b" is not a date and time`,
		"a:6: not valid JSON",
		"a: skipped 4 bad lines")

	if got := read(t, Options{}, gpustatLog+strings.Repeat("oops\n", 500)); !strings.HasSuffix(got, "a:22: not valid JSON\na: skipped 500 bad lines, of which the first 20 are listed") {
		t.Error(got)
	}
	expect(t, read(t, Options{}, gpustatLog+`{"gpus":[`+strings.Repeat("1,", maxValues)+"1]}"),
		gpustatRead, "a:3: over the limit of 50000 values for a JSON object", "a: skipped 1 bad line")
	cut := gzipped(smiHeader + smiRows)
	expect(t, read(t, Options{}, cut[:len(cut)-4]), smiRead, "a: cannot be read beyond line 5: unexpected EOF")
}

func TestRefusals(t *testing.T) {
	for log, want := range map[string]string{
		"dear diary\n":                   "a: not a log of gpuwatch, gpustat, gpu-status or nvidia-smi",
		"index, memory.used\n0, 3 MiB\n": "a: line 1: the log has no timestamp column",
		smiRows:                          "a: line 1: 5 columns and no header; name all",
		smiHeader:                        "found no sample to read\na: has a header and no rows",
		"":                               "found no sample to read\na: is empty",
		"50 %, 3 MiB\n":                  "a: line 1: the log has no timestamp column",
		"timestamp, name\n2026/03/14 13:00:00, T4\n": "a: line 1: the log has no column for utilization",
		"ts;load\n2026/03/14 13:00:00;5\n":           `a: line 1: the columns "ts", "load" are unknown; name all`,
		"# gpu pwr sm\n# Idx W %\n 0 20 50\n":        "a: line 1: the log has no times; add -o DT",
		"#Date Time gpu pid type sm\n":               "a: line 1: this is a list of processes",
		"[0] T4 | 71'C, 50 % | 9 / 15 MB |\n":        "found no sample to read\na:1: no line above this one gives the time",
		"PK\x03\x04":                                 "a: a zip archive or a workbook",
		`{"type":"sample","version":2}`:              "a:1: history format 2 (this program knows 1): " + history.ErrNewer.Error(),
	} {
		if got := read(t, Options{}, log); !strings.HasPrefix(got, "error: "+want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(t, read(t, Options{Columns: []string{"timestamp", "utilization.gpu"}}, smiRows), "error: a: line 1: the rows have 5 columns, but --columns names 2")
	if _, err := Open([]string{"absent"}, Options{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

// at returns a log of one GPU with a row at each time.
func at(util int, times ...string) string {
	log := "timestamp;utilization.gpu\n"
	for _, t := range times {
		log += fmt.Sprintf("%s;%d\n", t, util)
	}
	return log
}

func TestDayAndMonth(t *testing.T) {
	unclear := at(1, "01/02/2026 10:00", "01/02/2026 10:01")
	expect(t, read(t, Options{}, unclear), "02-01 10:00:00 1m0s 0:1/?/?", "02-01 10:01:00 1m0s 0:1/?/?",
		`a: day and month are unclear in "01/02/2026" on line 2; read as day-first (if that is wrong, add --dates month-first)`)
	expect(t, read(t, Options{Dates: MonthFirst}, unclear), "01-02 10:00:00 1m0s 0:1/?/?", "01-02 10:01:00 1m0s 0:1/?/?")
	// What comes later in the log settles it.
	expect(t, read(t, Options{}, at(1, "01/02/2026 23:59", "01/03/2026 00:00")), "01-02 23:59:00 1m0s 0:1/?/?", "01-03 00:00:00 1m0s 0:1/?/?")
	expect(t, read(t, Options{}, at(1, "1/2/2026 0:00", "21/2/2026 0:00")), "02-01 00:00:00 480h0m0s 0:1/?/?", "02-21 00:00:00 480h0m0s 0:1/?/?")
}

func TestSummerTime(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Pacific/Auckland", "Asia/Kolkata"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		c := clock{zone: zone}
		for want := time.Date(2026, 3, 1, 0, 0, 0, 0, zone); want.Month() < time.December; want = want.Add(25 * time.Minute) {
			if got, err := c.read(want.AppendFormat(nil, time.DateTime)); err != nil || !got.Equal(want) {
				t.Fatalf("%s: read %v as %v, %v", name, want, got, err)
			}
		}
	}
}

func TestSpacingIgnoresAnOutage(t *testing.T) {
	got := read(t, Options{}, at(1, "2026-03-14 09:00", "2026-03-14 12:00", "2026-03-14 12:01", "2026-03-14 12:02"))
	if strings.Count(got, " 1m0s ") != 4 {
		t.Error(got)
	}
}

func TestSeveralFiles(t *testing.T) {
	early, late := at(1, "2026-03-14 10:00", "2026-03-14 10:01"), at(2, "2026-03-14 10:02", "2026-03-14 10:03")
	inOrder := []string{"03-14 10:00:00 1m0s 0:1/?/?", "03-14 10:01:00 1m0s 0:1/?/?", "03-14 10:02:00 1m0s 0:2/?/?", "03-14 10:03:00 1m0s 0:2/?/?"}
	expect(t, read(t, Options{}, late, early), inOrder...)
	expect(t, read(t, Options{}, late, early, late, ""), append(inOrder, "d: is empty", "c: skipped 2 samples for times that were covered already")...)
	expect(t, read(t, Options{}, late+early+late), inOrder[2], inOrder[3], inOrder[0], inOrder[1], "a: skipped 2 samples for times that were covered already")

	expect(t, read(t, Options{}, early, replace(early, ";1", ";9")),
		inOrder[0], "03-14 10:00:00 1m0s b 0:9/?/?", inOrder[1], "03-14 10:01:00 1m0s b 0:9/?/?",
		"b: names no host, and has other GPUs or the same hours as another log; it counts as a host of its own")

	// An old log belongs to the host that has its GPU.
	old := replace(early, "gpu\n", "gpu;uuid\n", ";1", ";1;GPU-a")
	if got := read(t, Options{}, old, replace(nativeLog, `"index":0`, `"uuid":"GPU-a"`)); strings.Count(got, "gpu01") != 4 {
		t.Error(got)
	}
}

func TestAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprint(w, gpustatLog)
	w.Close()
	set, err := Open([]string{fmt.Sprint("/dev/fd/", r.Fd())}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	n := 0
	for s, err := range set.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		if n++; !s.ReserveInUsed {
			t.Error("gpustat counts the reserve as used")
		}
	}
	if n != 2 {
		t.Errorf("read %d samples", n)
	}
}

func fuzz(f *testing.F, o Options, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, log string) {
		if got := read(t, o, log); got == "" || strings.Contains(got, "NaN/") {
			t.Errorf("read %q", got)
		}
	})
}

func FuzzNative(f *testing.F)    { fuzz(f, Options{}, nativeLog, gzipped(nativeLog)) }
func FuzzGpustat(f *testing.F)   { fuzz(f, Options{}, gpustatLog, replace(gpustatLog, ", ", ",\n ")) }
func FuzzGPUStatus(f *testing.F) { fuzz(f, Options{}, gpuStatusLog) }

func FuzzDmon(f *testing.F) {
	fuzz(f, Options{}, dmonLog, replace(dmonLog, "Date", "", "20260314", ""))
}

func FuzzGpustatText(f *testing.F) {
	fuzz(f, Options{}, gpustatLoop("[0] T4 | 71'C, 9 %, 50 % (E: 1 %  D: 2 %), 20 / 70 W | 900 / 1500 MB | \x1b[1mbob\x1b(B:python/7(800M)\n └─ 7 ( 1%, 2GB): python a"))
}

func FuzzSMITable(f *testing.F) {
	fuzz(f, Options{}, smiLoop(smi580), smiLoop(smi390), smiLoop(smi340))
}

func FuzzUnnamedGPUs(f *testing.F) {
	fuzz(f, Options{}, unnamedRows(3, 2, 0, 4), unnamedRows(40, 1, 0, 0), at(1, "1773493200", "1773493200", "1773493201", "1773493201"))
}

func FuzzNvidiaSMI(f *testing.F) {
	fuzz(f, Options{Columns: []string{"timestamp", "memory.used"}}, smiHeader+smiRows, at(1, "1/2/26 3:04 PM GMT+1", "46000,5"), "1773493200\t1.234,5 GiB\n")
}
