package repair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A Report says what Run found and did.
type Report struct {
	dir, kept string
	damage    error
	changed   bool

	jobs, leases, alerts int
	missing, stale       map[string]int
	findings             map[int64]finding
}

func (r *Report) describe(s *state, changed bool) {
	r.damage, r.changed, r.findings = s.remains.Damage, changed, s.findings
	r.jobs, r.leases, r.alerts = len(s.jobs.records), len(s.leases.records), len(s.alerts.records)
	r.missing, r.stale = s.remains.Missing, map[string]int{}
	for name, keys := range s.remains.Doubtful {
		r.stale[name] = len(keys)
	}
}

func (r *Report) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n") }
	switch {
	case r.damage != nil:
		line("The state file in %s was damaged: %v.", r.dir, r.damage)
	case r.changed:
		line("The state file in %s was not damaged, but it was out of date.", r.dir)
	default:
		line("The state in %s is not damaged. Nothing was changed.", r.dir)
		return b.String()
	}
	line("The repaired state has %s, %s and %s.", text.Count(r.jobs, "job"), text.Count(r.leases, "lease"), text.Count(r.alerts, "alert"))
	if len(r.missing) > 0 {
		line("Records that could not be read: %s.", counts(r.missing))
	}
	if len(r.stale) > 0 {
		line("Records that may be out of date: %s.", counts(r.stale))
	}
	if len(r.findings) > 0 {
		r.writeFindings(&b)
	}
	if r.damage != nil {
		line("Other things may be lost too. Start the watcher, then check drains with `gpuwatch status`,")
		line("and also `gpuwatch leases` and `gpuwatch alert --list`.")
	}
	if r.kept != "" {
		line("The old file is kept as %s.", r.kept)
	}
	return b.String()
}

// writeFindings gives a run of jobs with the same finding one row.
func (r *Report) writeFindings(b *strings.Builder) {
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, "\nJOB\tUSER\tWHAT HAPPENED\n")
	for ids := slices.Sorted(maps.Keys(r.findings)); len(ids) > 0; {
		f, n := r.findings[ids[0]], 1
		for n < len(ids) && ids[n] == ids[0]+int64(n) && r.findings[ids[n]] == f {
			n++
		}
		jobs := strconv.FormatInt(ids[0], 10)
		if n > 1 {
			jobs += fmt.Sprint("-", ids[n-1])
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", jobs, text.Line(cmp.Or(f.user, "unknown")), f.what)
		ids = ids[n:]
	}
	_ = table.Flush() // a Builder does not fail
	b.WriteString("\n")
}

func counts(byTable map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byTable)) {
		parts = append(parts, fmt.Sprintf("%d of %s", byTable[name], name))
	}
	return strings.Join(parts, ", ")
}
