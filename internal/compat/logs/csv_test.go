package logs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func columns(names string) Options { return Options{Columns: strings.Split(names, ",")} }

func TestColumnsFlagAndHeader(t *testing.T) {
	named := columns("timestamp,index,utilization.gpu,memory.used,power.draw")
	for name, header := range map[string]string{
		"all unknown":  "when,card,load,vram,watts\n",
		"some unknown": "timestamp,index,load,memory.used,watts\n",
		"too short":    "timestamp,memory.used\n",
		"too long":     "timestamp,index,name,utilization.gpu,memory.used,power.draw\n",
	} {
		repeated := replace(header+smiRows, "2026/03/14 13:00:10.000", header+"2026/03/14 13:00:10.000")
		t.Run(name, func(t *testing.T) { expect(t, read(t, named, repeated), smiRead) })
	}
	expect(t, read(t, columns("timestamp,index,fan.speed,memory.free,power.draw"), smiHeader+smiRows),
		smiRead, "a: has a header that explains every column, so --columns is not used for it")
	expect(t, read(t, columns("date,time,index,utilization.gpu,memory.used,power.draw"), replace(smiRows, "14 ", "14,")), smiRead)
}

func TestAColumnThatIsNotUnderstoodIsNamed(t *testing.T) {
	log := replace(smiHeader+smiRows, "[W]", "[W], clocks.sm [MHz], loss", " W\n", " W, 210 MHz, 0.3\n")
	unknown := `a: the column "loss" is unknown, and not read; to change that, ` + columnsHint
	expect(t, read(t, Options{}, log), smiRead, unknown)
	expect(t, read(t, columns("timestamp,utilization.gpu"), log),
		smiRead, "a: --columns is not used for it: it must name all 7 columns, with timestamp and a reading among them", unknown)
	expect(t, read(t, columns("timestamp,INDEX,utilization.gpu,memory.used [MiB],power.draw,,utilisation.memory"), log),
		smiRead, `--columns: skipped the unknown column "utilisation.memory"; did you mean "utilization.memory"?`)
}

// unnamedRows returns rows that name no GPU. Those of a sample come rowGap ms
// apart, and the next sample 10+pause ms later. Each GPU's utilization is its index.
func unnamedRows(samples, gpus, rowGap, pause int) string {
	var log strings.Builder
	log.WriteString("timestamp,utilization.gpu\n")
	now := time.Date(2026, 3, 14, 13, 0, 0, 0, time.UTC)
	for sample := range samples {
		for gpu := range gpus {
			now = now.Add(time.Duration(rowGap+(sample*7+gpu*gpu)%3/2) * time.Millisecond)
			fmt.Fprintf(&log, "%s,%d\n", now.Format("2006/01/02 15:04:05.000"), gpu)
		}
		now = now.Add(time.Duration(10+pause) * time.Millisecond)
	}
	return log.String()
}

// runs shortens what read returns to "2x 0:0 1:1", for two samples with GPUs 0
// and 1 at those utilizations.
func runs(read string) string {
	var lines []string
	count, last := 0, ""
	for line := range strings.SplitSeq(read, "\n") {
		if strings.HasPrefix(line, "a:") {
			lines = append(lines, line)
			continue
		}
		gpus := replace(strings.SplitN(line, " ", 4)[3], "/?/?", "")
		if count++; gpus != last {
			count, last, lines = 1, gpus, append(lines, "")
		}
		lines[len(lines)-1] = fmt.Sprintf("%dx %s", count, gpus)
	}
	return strings.Join(lines, "\n")
}

func TestRowsThatNameNoGPU(t *testing.T) {
	readAs := func(gpus string) string {
		return "a: the rows do not name their GPU; going by their times, they were read as " + gpus + " (if that is wrong, add --log-gpus N)"
	}
	three := strings.SplitAfter(unnamedRows(400, 3, 2, 1000), "\n")
	without := func(line int) string { return strings.Join(slices.Delete(slices.Clone(three), line, line+1), "") }
	const skipped = "a: skipped 2 rows whose GPU is unclear, since rows nearby are missing"
	for name, c := range map[string]struct {
		log  string
		gpus int
		want []string
	}{
		"one, a second apart": {unnamedRows(900, 1, 0, 990), 0, []string{"900x 0:0"}},
		"one, 10 ms apart":    {unnamedRows(1200, 1, 0, 0), 0, []string{"1200x 0:0", readAs("1 GPU")}},
		"three":               {strings.Join(three, ""), 0, []string{"400x 0:0 1:1 2:2", readAs("3 GPUs")}},
		"three, and fast":     {unnamedRows(171, 3, 0, 0), 0, []string{"171x 0:0 1:1 2:2", readAs("3 GPUs")}},
		"two, evenly":         {unnamedRows(300, 2, 500, 0), 0, []string{"", readAs("1 GPU")}},
		"two, evenly, given":  {unnamedRows(300, 2, 500, 0), 2, []string{"300x 0:0 1:1"}},
		"a slow driver":       {unnamedRows(9, 2, 1500, 60000), 0, []string{"", readAs("1 GPU")}},
		"a slow one, given":   {unnamedRows(9, 2, 1500, 60000), 2, []string{"9x 0:0 1:1"}},
		"no first row":        {without(1), 0, []string{"399x 0:0 1:1 2:2", readAs("3 GPUs"), skipped}},
		"a row is missing":    {without(509), 0, []string{"399x 0:0 1:1 2:2", readAs("3 GPUs"), skipped}},
		"the same, given":     {without(509), 3, []string{"399x 0:0 1:1 2:2", skipped}},
		"no last row":         {without(1200), 0, []string{"399x 0:0 1:1 2:2", "1x 0:0 1:1", readAs("3 GPUs")}},
		"a bad row": {strings.Replace(unnamedRows(3, 2, 2, 1000), ",0\n", ",x\n", 1), 0,
			[]string{"1x 1:1", "2x 0:0 1:1", `a:2: utilization.gpu: "x" is not a percentage`, readAs("2 GPUs"), "a: skipped 1 bad line"}},
		"a GPU is added": {unnamedRows(700, 1, 0, 990) + replace(unnamedRows(700, 2, 2, 990), "03/14", "03/15"), 0,
			[]string{"700x 0:0", "700x 0:0 1:1", readAs("2 GPUs")}},
	} {
		t.Run(name, func(t *testing.T) {
			got := runs(read(t, Options{GPUs: c.gpus}, c.log))
			if c.want[0] == "" { // the guess is wrong, so only the note counts
				got = got[strings.LastIndexByte(got, '\n'):]
			}
			expect(t, got, c.want...)
		})
	}
}

const (
	dmonLog = `#Date       Time        gpu    pwr  gtemp  mtemp     sm    mem     fb   bar1
#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %      %     MB     MB
 20260314   23:59:55      0    250     60      -     95     20  20146      5
 20260314   23:59:56      1     31     30      -      -      -      3      5
#Date       Time        gpu    pwr   temp     sm    mem     fb
#YYYYMMDD   HH:MM:SS    Idx      W      C      %      %     MB
 20260315   00:00:05      0     60     55      0      0  20146
 20260315   00:00:05      1     31     30      -      -      3
`
	dmonRead = "03-14 23:59:55 10s 0:95/20146/250 1:?/3/31\n03-15 00:00:05 10s 0:0/20146/60 1:?/3/31"
)

func TestDmon(t *testing.T) {
	expect(t, read(t, Options{}, replace(dmonLog, "  ", ", ", "#", "# ")), dmonRead)
	expect(t, read(t, Options{}, dmonLog+" 20260315   00:00:15      0     60     55      0      0  20"),
		dmonRead, "a:9: the last line seems to be cut short", "a: skipped 1 bad line")

	got := read(t, Options{}, replace(dmonLog, "Date", "", "YYYYMMDD", "", "20260314", "", "20260315", ""))
	for _, want := range []string{" 23:59:55 10s 0:95/", " 00:00:05 10s 0:0/", "a: has times and no dates"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

func TestAFirstRowThatBeginsWithAWordIsNotItsOwnHeader(t *testing.T) {
	const log = "Sat Mar 14 13:00:00 UTC 2026, 50 %, 900 MiB\nSat Mar 14 13:01:00 UTC 2026, 50 %, 900 MiB\n"
	expect(t, read(t, Options{Columns: []string{"timestamp", "utilization.gpu", "memory.used"}}, log), twice("0:50/900/?"))
	if got := read(t, Options{}, log); !strings.Contains(got, "line 1: 3 columns and no header") {
		t.Error(got)
	}
}
