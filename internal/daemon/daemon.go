// Package daemon runs the core against the world.
//
// One goroutine, in loop.go, gathers inputs, steps the core, commits, and hands each
// effect to a worker. Workers and requests run in goroutines of their own, and reach
// the core only through its inputs and queries. None of them decides anything.
package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/ui/web"
)

// A Service is a watcher with all that surrounds it: its socket, its dashboard and
// the reloading of its config.
type Service struct {
	Options
	Socket string
	// FixedConfig keeps the config as it is given, and looks for no file.
	FixedConfig bool
	// Ready is called once requests are served, with the dashboard's address if
	// there is one.
	Ready func(dashboard net.Addr)
}

// Run returns when ctx ends or the watcher is told to stop.
func (s Service) Run(ctx context.Context) error {
	loaded := versionsOf(s.Config.Path, s.Config.SecretFiles()) // now, for a save while the state is read must be noticed
	w, err := Open(s.Options)
	if err != nil {
		return err
	}
	page, socket, err := s.listen()
	if err != nil {
		return errors.Join(err, w.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	var dashboard net.Addr
	if page != nil {
		dashboard = page.Addr()
	}
	s.Ready(dashboard)
	wait := w.Start(ctx)
	if page != nil {
		defer serve(web.NewServer(web.Watcher{Client: w.ClientFor(model.Visitor()), Overview: w.Overview}, s.Config, paths.History(s.StateDir)), page)()
	}
	if socket != nil {
		defer serve(w.server.HTTP(), socket)()
	}
	if !s.FixedConfig {
		tasks.Go(func() { reloadOnChange(ctx, w, s.Config, loaded) })
	}
	tasks.Go(func() { index(ctx, paths.History(s.StateDir)) })
	return wait()
}

// listen returns nil for a listener that there is not to be.
func (s Service) listen() (page net.Listener, socket *net.UnixListener, err error) {
	if s.Config.Web.Listen != "" && !s.DryRun {
		if page, err = web.Listen(s.Config.Web.Listen); err != nil {
			return nil, nil, err
		}
	}
	socket, err = api.Listen(s.Socket)
	switch {
	case err != nil && s.DryRun:
		s.Log("another watcher has the socket, so commands go to that watcher and not to this one")
		return nil, nil, nil
	case err != nil && page != nil:
		_ = page.Close()
	}
	return page, socket, err
}

// serve returns the function that ends it, once the answers under way are out.
func serve(server *http.Server, listener net.Listener) (stop func()) {
	go func() { _ = server.Serve(listener) }() // it returns when the listener is closed
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}
}

// index keeps the summaries that make reports quick. They are only a cache.
func index(ctx context.Context, dir string) {
	for {
		_ = report.Index(ctx, dir)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}
