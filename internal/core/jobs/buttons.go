package jobs

import (
	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/notify"
)

// buttons offers, with news of a failure, to retry the jobs that have failed so far.
func (b *batch) buttons(e event.Event) []notify.Button {
	if !model.IsFailure(e.Type) {
		return nil
	}
	return model.RetryButtons(e, b.failedJobs())
}
