package web

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMetricsAreGroupedSortedAndEscaped(t *testing.T) {
	m := metrics{list: new([]metric)}
	rule := m.with("state", "firing")
	rule.with("rule", `b"} 1\`).gauge("subjects", "Subjects.", 62914560000)
	m.counter("samples_total", "Samples.", 3)
	rule.with("rule", "a\nb").gauge("subjects", "Subjects.", 0.57)
	const want = `# HELP gpuwatch_samples_total Samples.
# TYPE gpuwatch_samples_total counter
gpuwatch_samples_total 3
# HELP gpuwatch_subjects Subjects.
# TYPE gpuwatch_subjects gauge
gpuwatch_subjects{rule="a\\nb",state="firing"} 0.57
gpuwatch_subjects{rule="b\"} 1\\",state="firing"} 6.291456e+10
`
	if diff := cmp.Diff(want, string(formatMetrics(*m.list))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
