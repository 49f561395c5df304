package report

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/sampler"
)

var midnight = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.Local)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func process(user string, memory float64) sampler.Process {
	return sampler.Process{User: sampler.Text(user), Kind: sampler.Compute, Memory: sampler.Known(memory)}
}

// gpu draws a kilowatt.
func gpu(index int, util float64, processes ...sampler.Process) sampler.GPU {
	return sampler.GPU{Index: index, Util: sampler.Known(util), Power: sampler.Known(1000), Processes: append([]sampler.Process{}, processes...)}
}

// at returns a sample of a log that has one an hour.
func at(hour float64, gpus ...sampler.GPU) *sampler.Snapshot {
	return &sampler.Snapshot{Time: midnight.Add(time.Duration(hour * float64(time.Hour))), Host: "a", Spacing: time.Hour, GPUs: gpus}
}

func sum(t testing.TB, q Query, samples ...*sampler.Snapshot) *Sums {
	sums, err := Sum(func(yield func(*sampler.Snapshot, error) bool) {
		for _, s := range samples {
			if !yield(s, nil) {
				return
			}
		}
	}, q)
	must(t, err)
	return sums
}

func csvRows(t testing.TB, s *Sums, by Grouping) []string {
	var b strings.Builder
	must(t, s.WriteCSV(&b, by))
	return strings.Split(strings.TrimSpace(b.String()), "\n")[1:]
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHoldersSplitAGPU(t *testing.T) {
	unmeasured, desktop, contained := process("bob", 0), process("carol", 500), process("root", 100)
	unmeasured.Memory, desktop.Kind, contained.Lease = sampler.Reading{}, sampler.Graphics, "l1"
	leased := func(s *sampler.Snapshot) *sampler.Snapshot {
		s.Leases = []sampler.Lease{{ID: "l1", User: "alice", GPUs: []int{0}}}
		return s
	}
	for name, c := range map[string]struct {
		sample *sampler.Snapshot
		want   []string
	}{
		"by memory":             {at(0, gpu(0, 80, process("alice", 100), process("bob", 100), process("alice", 200), desktop)), []string{"alice,0.75,0.6,0,0.75", "bob,0.25,0.2,0,0.25"}},
		"evenly without it":     {at(0, gpu(0, 4, process("alice", 100), unmeasured)), []string{"alice,0.5,0.02,0.5,0.5", "bob,0.5,0.02,0.5,0.5"}},
		"a lease alone":         {leased(at(0, gpu(0, 0), gpu(1, 0))), []string{"alice,1,0,1,1"}},
		"a lease's container":   {leased(at(0, gpu(0, 5, contained))), []string{"alice,1,0.05,0,1"}},
		"an owner that is lost": {at(0, gpu(0, 100, process("", 1))), []string{"(unknown),1,1,0,1"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, csvRows(t, sum(t, Query{}, c.sample), ByUser), c.want...) })
	}
}

func TestUnknownIsNotIdle(t *testing.T) {
	idle := gpu(0, 0, process("alice", 1))
	lost := sampler.GPU{Index: 1, Error: "fell off the bus", Processes: []sampler.Process{}}
	// Three hours are bridged; after the next sample, all but one are unknown.
	sums := sum(t, Query{}, at(0, idle, lost), at(3, idle, lost), at(23.5, idle, lost))
	expect(t, csvRows(t, sums, ByGPU), "0,5,0,5,5", "1,,,,")
	expect(t, csvRows(t, sums, ByDay), "2026-03-02,4.5,0,4.5,4.5", "2026-03-03,0.5,0,0.5,0.5")
	expect(t, sums.Caveats(), "nothing was recorded for 44.00 of 49.00 GPU-hours; that time is unknown, not idle")

	sums = sum(t, Query{}, at(0, sampler.GPU{Util: sampler.Known(50)}))
	var b strings.Builder
	must(t, sums.WriteJSON(&b, ByGPU))
	expect(t, []string{strings.Join(strings.Fields(b.String()), "")}, `[{"key":"0","held_hours":null,"used_hours":0.5,"idle_hours":null,"energy_kwh":null}]`)
	expect(t, sums.Caveats(),
		"the samples have no processes by GPU, so users, held hours and idle hours are unknown",
		"the samples have no power readings, so energy is unknown")
}

func TestBoundsCutASample(t *testing.T) {
	busy := gpu(0, 100, process("alice", 1))
	q := Query{Since: at(0.75).Time, Until: at(1.5).Time}
	expect(t, csvRows(t, sum(t, q, at(0, busy), at(1, busy), at(2, busy)), ByUser), "alice,0.75,0.75,0,0.75")
}

func TestHostsMergeThroughJSON(t *testing.T) {
	a, b := at(0, gpu(10, 50, process("alice", 1)), gpu(2, 0)), at(1, gpu(0, 100, process("alice", 1)))
	b.Host, b.Simulated = "b", true
	var merged Sums
	for _, part := range []*Sums{sum(t, Query{}, b), sum(t, Query{}), sum(t, Query{}, a)} {
		data, err := json.Marshal(part)
		must(t, err)
		var received Sums
		must(t, json.Unmarshal(data, &received))
		merged.Merge(&received)
	}
	if diff := cmp.Diff(sum(t, Query{}, a, b), &merged); diff != "" {
		t.Error(diff)
	}
	expect(t, csvRows(t, &merged, ByGPU), "a:2,0,0,0,1", "a:10,1,0.5,0,1", "b:0,1,1,0,1")

	expect(t, merged.Caveats()[:1], "these figures include simulated GPUs")

	var table strings.Builder
	must(t, merged.WriteTable(&table, ByUser))
	expect(t, strings.Split(table.String(), "\n"),
		"3 GPUs on 2 hosts, 2026-03-02 00:00 to 2026-03-02 02:00 "+midnight.Format("MST"),
		"",
		"USER        HELD h  USED h  IDLE h  ENERGY kWh",
		"alice         2.00    1.50    0.00        2.00",
		"(not held)    0.00    0.00    0.00        1.00",
		"total         2.00    1.50    0.00        3.00",
		"")

	var page strings.Builder
	must(t, merged.WriteHTML(&page))
	_, users, _ := strings.Cut(page.String(), "<h2>User</h2>")
	users, _, _ = strings.Cut(users, "</table>")
	expect(t, regexp.MustCompile(`<td>[^<]*`).FindAllString(users, -1),
		"<td>alice", "<td>2.00", "<td>1.50", "<td>0.00", "<td>2.00",
		"<td>(not held)", "<td>0.00", "<td>0.00", "<td>0.00", "<td>1.00",
		"<td>total", "<td>2.00", "<td>1.50", "<td>0.00", "<td>3.00")
}

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{"=1+1": "'=1+1", " @x": "' @x", "a;-b": "a;'-b", "\t=x": `\t=x`, "mary-jo": "mary-jo"} {
		expect(t, csvRows(t, sum(t, Query{}, at(0, gpu(0, 0, process(name, 1)))), ByUser), want+",1,0,1,1")
	}
	var page strings.Builder
	must(t, sum(t, Query{}, at(0, gpu(0, 0, process("<script>", 1)))).WriteHTML(&page))
	if !strings.Contains(page.String(), "<td>&lt;script&gt;</td>") {
		t.Error("the page lacks the user")
	}
	for _, stray := range []string{"<script", "http:", "https:", "ZgotmplZ", "NaN"} {
		if strings.Contains(page.String(), stray) {
			t.Errorf("the page holds %q", stray)
		}
	}
}

func TestNothingRecorded(t *testing.T) {
	sums, err := Summarize(t.TempDir()+"/absent", Query{})
	must(t, err)
	var b strings.Builder
	must(t, sums.WriteTable(&b, ByUser))
	must(t, sums.WriteJSON(&b, ByUser))
	expect(t, append(sums.Caveats(), b.String()), "nothing was recorded in this time", "[]\n")
	must(t, sums.WriteHTML(&b))
}

func TestAnInstanceCountsAsItsShareOfTheCard(t *testing.T) {
	outsider := process("bob", 100)
	outsider.Instance = "MIG-b"
	card := gpu(0, 0, outsider)
	card.MIG, card.Util = true, sampler.Reading{}
	card.Instances = []sampler.Instance{{UUID: "MIG-a", Profile: "2g.12gb", Fraction: 0.5}, {Index: 1, UUID: "MIG-b", Profile: "1g.6gb", Fraction: 0.25}}
	sample := at(0, card)
	sample.Leases = []sampler.Lease{{ID: "l1", User: "alice", GPUs: []int{0}, Devices: []string{"MIG-a"}}}
	var sums Sums
	sums.Merge(sum(t, Query{}, sample))
	expect(t, csvRows(t, &sums, ByUser), "alice,0.5,,,0.5", "bob,0.25,,,0.25")
	expect(t, csvRows(t, &sums, ByGPU), "0,0.75,,,1")

	var table strings.Builder
	must(t, sums.WriteTable(&table, ByGPU))
	words := strings.Join(strings.Fields(table.String()), " ")
	expect(t, regexp.MustCompile(`0\.\d \(\S+\) \S+`).FindAllString(words, -1), "0.0 (2g.12gb) 0.50", "0.1 (1g.6gb) 0.25")
}
