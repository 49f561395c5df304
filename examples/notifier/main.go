// Notifier shows how a Go program embeds gpuwatch's pipeline, from sampler to
// rules to notify, with a type of notifier of its own. It waits until two
// simulated GPUs are free, and appends the message to a file:
//
//	go run ./examples/notifier /dev/stdout
//
// For real GPUs, put nvml.New() in the place of simulated.New.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/simulated"
)

const interval = time.Second

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: notifier FILE")
	}
	if err := run(context.Background(), simulated.New("", 2), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, source sampler.Source, path string) error {
	defer source.Close()
	notifier, err := (&fileSettings{Path: path}).Notifier()
	if err != nil {
		return err
	}
	engine, err := rules.NewEngine([]rules.Rule{
		{Name: "two-free", When: "memory_free > 20GiB and processes == 0", MinGPUs: 2, For: 2 * time.Second},
	})
	if err != nil {
		return err
	}
	for {
		snapshot, err := source.Sample(ctx)
		if err != nil {
			return fmt.Errorf("reading the GPUs: %w", err)
		}
		snapshot.Spacing = interval // by which the engine tells a gap in the samples
		for _, change := range engine.Step(snapshot) {
			if change.Event.Type == event.RuleFired {
				change.Event.ID, change.Event.Message = event.NewID(), change.News("").Headline
				return notifier.Send(ctx, notify.Compose(change.Event))
			}
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Registering the type lets a config loader find it by name, through
// notify.NewSettings, and fill it in by its tags.
func init() {
	notify.Register("file", func() notify.Settings { return new(fileSettings) })
}

type fileSettings struct {
	Path string `yaml:"path" path:"true" doc:"The file to append messages to."`
}

func (s *fileSettings) Notifier() (notify.Notifier, error) {
	if s.Path == "" {
		return nil, &notify.SettingError{Key: "path", Message: "is missing; give the file to append to"}
	}
	return fileNotifier(s.Path), nil
}

type fileNotifier string

func (path fileNotifier) Send(_ context.Context, m notify.Message) error {
	f, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return notify.Permanent(err)
	}
	_, err = fmt.Fprintf(f, "%s\n\n", m.Text)
	return errors.Join(err, f.Close()) // a full disk is worth another try
}
