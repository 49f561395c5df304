package terminal

import (
	"io"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Alerts draws a table of users' own rules.
func Alerts(w io.Writer, alerts []model.Alert, style Style) error {
	t := Table{Columns: []Column{{Title: "ID"}, {Title: "USER"}, {Title: "GPUS", Right: true}, {Title: "WHEN"}, {Title: "THEN"}}}
	for _, a := range alerts {
		when, gpus := a.Condition(), strconv.Itoa(a.GPUs)
		if a.Process != nil {
			gpus = "-"
		}
		if a.For > 0 {
			when += ", for " + units.FormatDuration(a.For)
		}
		if a.Fleet {
			when += ", on any host"
		}
		var then []string
		if a.Reserve > 0 {
			then = append(then, "reserve for "+units.FormatDuration(a.Reserve))
		}
		for _, route := range a.Routes {
			then = append(then, strings.TrimSpace("notify "+route.Via+" "+strings.Join(route.To, " ")))
		}
		if a.Keep {
			then = append(then, "every time")
		}
		t.Add(Strong.Cell(strconv.FormatInt(a.ID, 10)), Plain.Cell(a.User.Name), Plain.Cell(gpus), Plain.Cell(when), Plain.Cell(strings.Join(then, ", ")))
	}
	return t.Write(w, style)
}
