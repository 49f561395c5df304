package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/cli/setup"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const redisTimeout = 3 * time.Second

func newCheckCommand(a *app) *cobra.Command {
	var send string
	var schema bool
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the config for mistakes, or send a test message",
		Long: `Check the config for errors. It also warns about likely mistakes:

  - a rule that is never true, or always true
  - a wrong unit
  - a field that this host's GPUs do not report
  - a rule that can start a job on a GPU that someone else is using
  - Redis settings that can lose data

It waits for a slow driver, and tells you if it cannot read the GPUs.

It says which file it read, and whether the running watcher uses that file and
has its variables. The exit status is 2 if the config has errors, and 1 if the
test message was not sent or the lock folder is unusable. Warnings do not change it.`,
		Example: `  gpuwatch check
  gpuwatch check draft.yaml
  gpuwatch check --send mail
  gpuwatch check --schema > config.schema.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				a.configFlag = args[0]
			}
			if schema {
				return config.WriteSchema(cmd.OutOrStdout())
			}
			return a.check(cmd.Context(), send, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&send, "send", "", "send a test message through this `NOTIFIER`")
	cmd.Flags().BoolVar(&schema, "schema", false, "print the config's JSON Schema, for editors")
	a.completeNotifiers(cmd, "send")
	exclusiveFlags(cmd, "send", "schema")
	return cmd
}

func (a *app) check(ctx context.Context, send string, stdout, stderr io.Writer) error {
	cfg, err := a.loadConfig()
	if err != nil {
		printProblems(stderr, watcherProblems(ctx))
		return err
	}
	advice, err := redisAdvice(ctx, cfg)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	cards, noCards := a.cards(ctx, cfg) // no error of this command, since a config may be checked anywhere
	if ctx.Err() != nil {
		return ctx.Err()
	}
	warnings := slices.Concat(cfg.Lint(cards), cfg.UnknownAccounts(), advice)
	for _, warning := range warnings {
		fmt.Fprintln(stderr, warning)
	}
	fmt.Fprintf(stdout, "%s is valid: %s, %s, %s.\n", configName(cfg.Path, "The built-in config"),
		text.Count(cfg.Written(), "rule"), text.Count(len(cfg.Notifiers), "notifier"), text.Count(len(warnings), "warning"))
	if noCards != nil {
		fmt.Fprintln(stdout, "The checks against this machine's GPUs were skipped:", text.Line(noCards.Error()))
	}
	running := compareWithWatcher(ctx, cfg, stdout, stderr)
	if send != "" {
		err = sendTestMessage(ctx, cfg, send, stdout)
	}
	return errors.Join(err, checkLocks(running, cards))
}

// checkLocks fails if the watcher's lock folder is unusable, or without one this shell's.
func checkLocks(running service.Running, cards *sampler.Snapshot) error {
	if locks := cmp.Or(running.Locks, guard.Locks(paths.Locks()).State(cards)); locks.Problem != "" {
		return exitWith(exitUnmet, errors.New("no job can start on a GPU: "+locks.Problem))
	}
	return nil
}

// compareWithWatcher says whether the running watcher does what cfg says, and returns it.
func compareWithWatcher(ctx context.Context, cfg *config.Config, stdout, stderr io.Writer) service.Running {
	running, err := service.Ask(ctx, client(), cfg.Path, cfg.SecretFiles()...)
	problems, state := running.Problems(), running.ConfigState
	if len(problems) == 0 && running.Config == cfg.Path {
		problems = running.OtherValues(cfg.Variables())
	}
	switch {
	case errors.Is(err, api.ErrNoWatcher):
		fmt.Fprintln(stdout, "No watcher is running.")
	case err != nil:
		fmt.Fprintf(stdout, "The watcher cannot be asked for its config: %s.\n", text.Line(err.Error()))
	case running.Config != cfg.Path:
		fmt.Fprintf(stdout, "The running watcher uses another config: %s.\n", configName(running.Config, "the built-in config"))
		if running.Kind == service.Personal && cfg.Path != "" {
			fmt.Fprintf(stdout, "To use this one, run `gpuwatch start --config %s`.\n", text.Line(text.Shell([]string{cfg.Path})))
		}
	case state.Rejected != "" || len(state.NeedRestart) > 0:
		fmt.Fprintln(stdout, "The running watcher uses an older version of this config.")
	case len(problems) > 0:
		fmt.Fprintln(stdout, "The running watcher has read this config, but does not have the same values as this shell.")
	default:
		fmt.Fprintln(stdout, "The running watcher uses this config.")
	}
	printProblems(stderr, problems)
	return running
}

func configName(path, builtIn string) string { return text.Line(cmp.Or(path, builtIn)) }

// cards waits for the driver as long as status does.
func (a *app) cards(ctx context.Context, cfg *config.Config) (*sampler.Snapshot, error) {
	observer := a.observer()
	observer.Config = func() *config.Config { return cfg }
	defer observer.Driver.Close()
	return observer.Snapshot(ctx)
}

// redisAdvice returns warnings about each server that the config names. Only a
// malformed URL is an error, since a watcher carries on while Redis is away.
func redisAdvice(ctx context.Context, cfg *config.Config) ([]string, error) {
	var warnings []string
	for _, server := range cfg.RedisServers() {
		client, err := redisconn.Open(server.URL)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", server.Place, err)
		}
		ctx, cancel := context.WithTimeout(ctx, redisTimeout)
		advice, err := redisconn.Advise(ctx, client)
		cancel()
		_ = client.Close() // nothing was written
		if err != nil {
			advice = append(advice, fmt.Sprintf("cannot be asked for its settings: %v", redisconn.Scrub(err, server.URL)))
		}
		for _, line := range advice {
			warnings = append(warnings, text.Line(fmt.Sprintf("%s: warning: Redis at %s: %s", server.Place, redisconn.Describe(server.URL), line)))
		}
	}
	return warnings, nil
}

func sendTestMessage(ctx context.Context, cfg *config.Config, name string, stdout io.Writer) error {
	notifier, err := cfg.Notifier(name)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	if err := setup.SendTest(ctx, notifier, name, cfg.Host); err != nil {
		return exitWith(exitUnmet, fmt.Errorf("sending a test message through %q: %w", name, err))
	}
	fmt.Fprintf(stdout, "Sent a test message through %q.\n", name)
	return nil
}
