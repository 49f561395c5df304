package web

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// metricsType is the content type of Prometheus's text format. It is written
// here because Prometheus's own client would slow the start of every command.
const metricsType = "text/plain; version=0.0.4; charset=utf-8; escaping=underscores"

// A metric is one line of that format. Its name and help need no escaping.
type metric struct {
	name, kind, help string
	labels           []label // sorted by name
	value            float64
}

type label struct{ name, value string }

func (l label) compare(other label) int {
	return cmp.Or(strings.Compare(l.name, other.name), strings.Compare(l.value, other.value))
}

// formatMetrics sorts a list, since the lines of one name must stand together.
func formatMetrics(list []metric) []byte {
	slices.SortFunc(list, func(a, b metric) int {
		return cmp.Or(strings.Compare(a.name, b.name), slices.CompareFunc(a.labels, b.labels, label.compare))
	})
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var out []byte
	for i, s := range list {
		if i == 0 || s.name != list[i-1].name {
			out = fmt.Appendf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", s.name, s.help, s.kind)
		}
		var pairs []string
		for _, l := range s.labels {
			pairs = append(pairs, l.name+`="`+escape.Replace(l.value)+`"`)
		}
		out = append(out, s.name...)
		if pairs != nil {
			out = fmt.Appendf(out, "{%s}", strings.Join(pairs, ","))
		}
		out = fmt.Appendf(out, " %s\n", strconv.FormatFloat(s.value, 'g', -1, 64))
	}
	return out
}
