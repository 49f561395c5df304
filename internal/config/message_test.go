package config

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
)

func TestTemplates(t *testing.T) {
	now := time.Date(2026, 3, 4, 5, 6, 0, 0, time.Local)
	e := event.Event{
		Type: event.RuleFired, Time: now, Since: now.Add(-90 * time.Second), Host: "gpu01", Rule: "free", Message: "it fired",
		GPUs:      []int{1, 3},
		Cards:     []event.Card{{Index: 3, Name: "H100", Util: new(7.4), MemoryFree: new(40960.0)}},
		Processes: []event.Process{{PID: 7, Command: "a\nBcc: \x1b[2J{{.Host}}"}},
	}
	word := func(templates string) (notify.Message, error) {
		return mustLoad(t, hook+"rules: [{when: idle, do: {notify: {via: lab, "+templates+"}}}]").Rules[0].Do[0].Notify.Apply(notify.Compose(e))
	}
	standard := notify.Compose(e)
	for source, want := range map[string]string{
		`{{.Rule}} on {{.Host}}: {{.GPUs}} ({{len .GPUs}})`:                      "free on gpu01: 1,3 (2)",
		`{{range .GPUs}}{{.}}/{{.Name}}/{{.Util}}/{{.MemoryFree.Size}} {{end}}`:  "1//unknown/unknown 3/H100/7/40 GiB",
		`{{range .GPUs}}{{if lt .Util 10.0}}{{.MemoryFree}}{{end}}{{end}}`:       "40960",
		`{{.Time.Format "15:04"}} for {{.Duration}}, known: {{.ExitCode.Known}}`: "05:06 for 1m30s, known: false",
		`{{range .Processes}}{{.Command}}{{end}}`:                                `a\nBcc: \x1b[2J{{.Host}}`,
		`{{.Subject}}!`:            standard.Subject + "!",
		`{{if .Job}}a job{{end}} `: standard.Text,
	} {
		if m, err := word("message: '" + source + "'"); m.Text != want || m.Subject != standard.Subject || err != nil {
			t.Errorf("%s gives %q, %v; want %q", source, m.Text, err, want)
		}
	}
	if m, _ := word(`subject: "{{.Host}}\nis free\n"`); m.Subject != "gpu01 is free" {
		t.Errorf("the subject is %q", m.Subject)
	}
	if m, err := word(`message: "{{index .GPUs 5}}"`); err == nil || m.Text != standard.Text {
		t.Errorf("a template that fails gives %q, %v; want the default wording and an error", m.Text, err)
	}
}
