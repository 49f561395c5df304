// Package daemon runs a watcher with all that surrounds it: its socket, its
// dashboard and the reloading of its config.
package daemon

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/ui/web"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

// Options are the watcher's, and where it listens.
type Options struct {
	watcher.Options
	Socket string
	// FixedConfig keeps the config as it is given, and looks for no file.
	FixedConfig bool
	// Ready is called once requests are served, with the dashboard's address if
	// there is one.
	Ready func(dashboard net.Addr)
}

// Run returns when ctx ends or the watcher is told to stop.
func Run(ctx context.Context, o Options) error {
	o.Serve = api.ServeForwarded
	loaded := versionsOf(o.Config.Path, o.Config.SecretFiles()) // now, for a save while the state is read must be noticed
	w, err := watcher.Open(o.Options)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	var dashboard net.Addr
	if o.Config.Web.Listen != "" && !o.DryRun {
		listener, err := web.Listen(o.Config.Web.Listen)
		if err != nil {
			_ = w.Abort()
			return err
		}
		dashboard = listener.Addr()
		defer serve(web.NewServer(w, o.Config, paths.History(o.StateDir)), listener)()
	}
	socket, err := api.Listen(o.Socket)
	switch {
	case err == nil:
		defer serve(api.NewServer(w), socket)()
	case o.DryRun:
		o.Log("another watcher has the socket, so commands go to that one")
	default:
		_ = w.Abort()
		return err
	}
	if !o.FixedConfig {
		tasks.Go(func() { reloadOnChange(ctx, w, o.Config, loaded) })
	}
	tasks.Go(func() { index(ctx, paths.History(o.StateDir)) })
	o.Ready(dashboard)
	return w.Run(ctx)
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
