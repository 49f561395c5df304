package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/observe"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

// An app finds what all commands share: the config, the watcher and the driver.
type app struct {
	configFlag string
}

// loadConfig reads the config, of which the command needs the values under these keys.
func (a *app) loadConfig(keys ...string) (*config.Config, error) {
	return a.readConfig(func(cfg *config.Config) error { return cfg.Unresolved(keys...) })
}

// watcherConfig reads the config for a watcher that is to start.
func (a *app) watcherConfig() (*config.Config, error) { return a.readConfig((*config.Config).Runnable) }

func (a *app) readConfig(check func(*config.Config) error) (*config.Config, error) {
	path, err := config.Find(a.configFlag)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(path)
	if err == nil {
		err = check(cfg)
	}
	if err != nil {
		return nil, configError{err}
	}
	return cfg, nil
}

func client() api.Client { return api.Client{Sockets: paths.Sockets(), Stall: &stall} }

var stall = api.Stall{Notify: func(pid int) {
	way := "send it SIGCONT"
	if pid != 0 {
		way = fmt.Sprintf("run `kill -CONT %d`", pid)
	}
	fmt.Fprintf(os.Stderr, "gpuwatch: the watcher does not answer, because a signal has stopped it; to let it go on, %s\n", way)
}}

func (a *app) observer() *observe.Observer {
	cfg := sync.OnceValue(func() *config.Config {
		// Looking at GPUs needs no config, so a broken one is not in the way.
		if cfg, err := a.loadConfig("host", "sampler"); err == nil {
			return cfg
		}
		name, _ := os.Hostname()
		return &config.Config{Host: name}
	})
	return &observe.Observer{Client: client(), Driver: nvml.New(), Locks: guard.Locks(paths.Locks()), Config: cfg}
}

// completeNotifiers offers the names in the config, for one who can read it.
func (a *app) completeNotifiers(cmd *cobra.Command, flag string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if cfg, err := a.loadConfig("host"); err == nil {
			names = slices.Sorted(maps.Keys(cfg.Notifiers))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// historyDir returns the running watcher's, or else the one that the config implies.
func (a *app) historyDir(ctx context.Context) (string, error) {
	info, err := api.Info.Call(ctx, client(), api.None{})
	if !errors.Is(err, api.ErrNoWatcher) && !errors.Is(err, api.ErrSuspended) {
		return paths.History(info.StateDir), err
	}
	cfg, err := a.loadConfig("state_dir")
	if err != nil {
		return "", err
	}
	suspended := stall.Watcher()
	if suspended == nil {
		return paths.History(paths.State(cfg.StateDir)), nil
	}
	dir := paths.History(paths.StateOf(suspended.UID, cfg.StateDir))
	if _, err := os.Stat(dir); err != nil { // only the watcher knows where else it is
		return "", api.ErrSuspended
	}
	return dir, nil
}

// callOrStart makes a call, and if no watcher runs starts one for it.
func callOrStart[Request, Reply any](a *app, cmd *cobra.Command, route api.Route[Request, Reply], request Request) (Reply, error) {
	reply, err := route.Call(cmd.Context(), client(), request)
	if errors.Is(err, api.ErrNoWatcher) {
		if err = a.startWatcher(cmd); err == nil {
			return route.Call(cmd.Context(), client(), request)
		}
	}
	return reply, err
}
