// Package demo shows what gpuwatch does, with the real watcher on simulated GPUs.
// It sends nothing, and leaves no file or process behind.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Options say where and how the demo is shown.
type Options struct {
	Out   io.Writer
	Style terminal.Style
	// Paced leaves time to read.
	Paced bool
	// Keep lets the watcher run on after the last step, until ctx ends.
	Keep bool
	// Watch runs a watcher until its context ends.
	Watch func(context.Context, Watcher) error
}

// A Watcher says how the demo's is to be run.
type Watcher struct {
	Config                    *config.Config
	Source                    sampler.Source
	Socket, StateDir, LockDir string
	// Ready is to be called once it serves requests.
	Ready func(dashboard net.Addr)
}

const hostName = "gpu01"

// shownRule is the part of the config that the demo is about.
const shownRule = `rules:
  - name: gpu-free
    when: memory_ratio < 0.5 and util < 10 and not leased
    for: %s
    do:
      - notify: [mail, slack]
      - launch
`

const restOfConfig = `  - {name: too-hot, when: temp > 85, for: 1m, do: [{notify: slack}]}
  - {name: failures, on: [job.failed, gpu.lost], do: [{notify: mail}]}
host: ` + hostName + `
sampler: {interval: 500ms}
web: {listen: "127.0.0.1:0"}
notifiers:
  mail: {type: email, host: smtp.example.org, from: gpuwatch@example.org, to: you@example.org}
  slack: {type: slack, webhook_url: "https://hooks.example.org/lab"}
`

// A demo is one run of the demo, in a folder of its own.
type demo struct {
	Options
	dir       string
	ruleDelay time.Duration
	source    *source
	client    api.Client
	mail      inbox
	slack     inbox
	dashboard net.Addr
}

// Run shows the demo. The process must start no other program meanwhile, for
// all that it starts is ended.
func Run(ctx context.Context, o Options) (err error) {
	dir, err := os.MkdirTemp("", "gpuwatch-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder; set TMPDIR to one: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	d := &demo{Options: o, ruleDelay: time.Second, source: newSource(dir, time.Now()), mail: make(inbox, 16), slack: make(inbox, 16)}
	if d.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if d.client.Sockets = []string{d.path("socket")}; o.Paced {
		d.ruleDelay = 4 * time.Second
	}
	if err := d.source.writeWeek(ctx, paths.History(d.path("state"))); err != nil {
		return fmt.Errorf("simulating a week: %w", err)
	}
	endChildren, err := adoptChildren()
	if err != nil {
		return err
	}
	defer endChildren()
	return d.runWithWatcher(ctx)
}

func (d *demo) path(name string) string { return filepath.Join(d.dir, name) }

// runWithWatcher returns when the steps and the watcher have both ended.
func (d *demo) runWithWatcher(ctx context.Context) error {
	cfg, err := config.Parse("", []byte(fmt.Sprintf(shownRule, d.ruleDelay)+restOfConfig))
	if err != nil {
		return err
	}
	cfg.Notifiers["mail"] = config.Notifier{Type: "email", Notifier: d.mail}
	cfg.Notifiers["slack"] = config.Notifier{Type: "slack", Notifier: d.slack}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ready, ended := make(chan net.Addr, 1), make(chan error, 1)
	go func() {
		defer cancel()
		ended <- d.Watch(ctx, Watcher{
			Config: cfg, Source: d.source, Socket: d.path("socket"), StateDir: d.path("state"), LockDir: d.path("locks"),
			Ready: func(dashboard net.Addr) { ready <- dashboard },
		})
	}()
	if d.dashboard, err = receive(ctx, ready); err == nil {
		err = d.runSteps(ctx)
	}
	cancel()
	return cmp.Or(<-ended, err)
}

// An inbox stands in for a notifier.
type inbox chan notify.Message

func (i inbox) Send(ctx context.Context, m notify.Message) error {
	select {
	case i <- m:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
