package setup

import (
	"context"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
)

// SendTimeout bounds a message that a command sends without the watcher.
const SendTimeout = 30 * time.Second

// SendTest makes one try to send a test message from this host through the named notifier.
func SendTest(ctx context.Context, notifier notify.Notifier, name, host string) error {
	ctx, cancel := context.WithTimeout(ctx, SendTimeout)
	defer cancel()
	test := event.Event{
		Type: event.NotifyTest, ID: event.NewID(), Time: time.Now(), Host: host,
		Message: fmt.Sprintf("test message from gpuwatch: the notifier %q works", name),
	}
	return notifier.Send(ctx, notify.Compose(test))
}
