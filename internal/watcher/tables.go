package watcher

import (
	"fmt"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/store"
)

// All that a watcher stores, with the key of each record.
const (
	vitalsTable     = store.Table[vitals]("vitals")                // only
	usageTable      = store.Table[placement.Usage]("usage")        // only
	engineTable     = store.Table[[]byte]("rules")                 // only, or a fleet alert's name
	submissionTable = store.Table[model.Submission]("submissions") // number(ID)
	settingTable    = store.Table[model.Setting]("settings")       // number(the submission's ID)
	jobTable        = store.Table[model.Job]("jobs")               // number(ID)
	leaseTable      = store.Table[model.Lease]("leases")           // ID
	markTable       = store.Table[model.Mark]("gpus")              // UUID
	alertTable      = store.Table[model.Alert]("alerts")           // number(ID)
	reapTable       = store.Table[model.Reap]("reaps")             // reapKey
	outboxTable     = store.Table[outbox.Item]("outbox")           // ID, which sorts by age
	cancelTable     = store.Table[doubt]("cancels")                // token, until its host has heard of it
	eventTable      = store.Table[event.Event]("events")           // ID, until the history has it
)

// only is the key in a table of one record.
const only = "only"

// number is a key that sorts as n does.
func number(n int64) string { return fmt.Sprintf("%012d", n) }

// vitals are the watcher's own few values.
type vitals struct {
	LastJob   int64 `json:"last_job"`
	LastAlert int64 `json:"last_alert"`
	// DriverReleased is set from drain --release-driver until undrain.
	DriverReleased bool `json:"driver_released,omitempty"`
}

func (w *Watcher) saveVitals() { vitalsTable.Put(w.change(), only, w.vitals) }
