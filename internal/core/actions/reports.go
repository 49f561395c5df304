package actions

import (
	"fmt"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

// reportTable keeps each order, by id, until its messages are stored. So a restart
// neither loses a report nor sends it twice.
const reportTable = effect.Table[model.ReportOrder]("reports")

func (r *Rules) orderReport(a *config.Report, e event.Event) {
	order := model.ReportOrder{ID: r.out.NewID(), Event: e, Via: a.Via, To: a.To, Since: r.out.Now().Add(-a.Since), Until: r.out.Now(), Fleet: a.Fleet}
	reportTable.Put(r.out, order.ID, order)
	r.summarize(order)
}

func (r *Rules) summarize(order model.ReportOrder) { r.out.AfterTry(effect.Summarize{Order: order}) }

// SendReport takes the outcome of effect.Summarize.
func (r *Rules) SendReport(order model.ReportOrder, table string, page []byte, err error) {
	reportTable.Delete(r.out, order.ID)
	e := order.Event
	if err != nil {
		r.RaiseFailure(event.Event{Type: event.NotifyFailed, Rule: e.Rule, Message: fmt.Sprintf("the report of rule %s could not be made: %v", e.Rule, err)})
		return
	}
	e.Message = "GPU usage in the last " + units.FormatDuration(order.Until.Sub(order.Since))
	if order.Fleet {
		e.Message += ", on all hosts"
	}
	subject := text.Line(e.Host + ": " + e.Message)
	for _, via := range order.Via {
		m := notify.Message{Event: e, Subject: subject, Text: subject + "\n" + table, Monospace: true}
		if r.cfg.Notifiers[via].Type == "email" {
			m.Attachments = []notify.Attachment{{Name: "gpu-usage-" + order.Until.Format("2006-01-02") + ".html", Data: page}}
		}
		r.sender.Send(model.Delivery{Notifier: via, Message: m, Requested: true}, order.To)
	}
}
