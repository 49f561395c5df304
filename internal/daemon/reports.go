package daemon

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// makeReport leaves a report that the watcher's end has cut short to the next watcher.
func (w *Watcher) makeReport(ctx context.Context, order model.ReportOrder) {
	made := core.Summarized{Order: order}
	if made.Table, made.Page, made.Err = w.writeReport(ctx, order); ctx.Err() == nil {
		w.inputs.Put(made)
	}
}

func (w *Watcher) writeReport(ctx context.Context, order model.ReportOrder) (string, []byte, error) {
	// One at a time, so that a rule which fires often cannot take every core.
	w.reporting.Lock()
	defer w.reporting.Unlock()
	sum := report.Route.Call
	if order.Fleet {
		sum = report.SummarizeFleet
	}
	sums, err := sum(ctx, w.ClientFor(model.Caller{User: w.self.User}), report.Query{Since: order.Since, Until: order.Until})
	if err != nil {
		return "", nil, err
	}
	var table, page bytes.Buffer
	err = errors.Join(sums.WriteTable(&table, report.ByUser), sums.WriteHTML(&page))
	return strings.TrimSpace(table.String() + "\n" + strings.Join(sums.Caveats(), "\n")), page.Bytes(), err
}
