package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/cli/setup"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/slack"
)

func newInitCommand(a *app) *cobra.Command {
	var f setup.Flags
	var manifest bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up messages by mail or Slack, and write the first config",
		Long: `Set up messages about free GPUs. Give a mail address or a webhook. The command
sends a test message, writes a config with one rule, and prints the config's path.

In a terminal it asks for anything that is missing, and offers to start your
watcher. With no terminal and no flags, it writes an example config to edit.

The config goes to the file that --config or GPUWATCH_CONFIG names, or else to
~/.config/gpuwatch/config.yaml, with each secret in a file beside it. Only you
can read them. A file that is already there is never overwritten.`,
		Example: `  gpuwatch init
  gpuwatch init --email alice@gmail.com
  gpuwatch init --email alice@example.org --mail-server smtp.example.org:587
  sudo gpuwatch init --config ` + config.SystemPath,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if manifest {
				_, err := fmt.Fprint(cmd.OutOrStdout(), slack.Manifest)
				return err
			}
			return a.setUp(cmd, f)
		},
	}
	cmd.Flags().Var((*textFlag)(&f.Email), "email", "send messages to this mail `ADDRESS`")
	cmd.Flags().Var((*textFlag)(&f.MailServer), "mail-server", "send mail through `HOST[:PORT]`; common providers need none")
	cmd.Flags().Var((*textFlag)(&f.SlackWebhook), "slack-webhook", "send messages to the Slack webhook at this `URL`")
	cmd.Flags().BoolVar(&manifest, "slack-manifest", false, "only print the manifest of a Slack app for /gpu and buttons")
	for _, other := range []string{"email", "mail-server", "slack-webhook"} {
		exclusiveFlags(cmd, "slack-manifest", other)
	}
	return cmd
}

func (a *app) setUp(cmd *cobra.Command, f setup.Flags) error {
	terminal := setup.OpenTerminal(cmd.InOrStdin(), cmd.ErrOrStderr())
	s, err := setup.New(f, terminal, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	result, err := s.Run(cmd.Context(), a.configFlag)
	if result.Path != "" {
		fmt.Fprintln(cmd.OutOrStdout(), result.Path)
	}
	switch {
	case result.Ready:
		return a.offerWatcher(cmd, terminal, result.Path)
	case err == nil, errors.Is(err, context.Canceled):
		return err
	}
	return exitWith(exitUnmet, err)
}

// offerWatcher gets a watcher to follow the config at path, or says what that takes.
func (a *app) offerWatcher(cmd *cobra.Command, terminal *setup.Terminal, path string) error {
	ctx, out := cmd.Context(), cmd.ErrOrStderr()
	cfg, err := config.Load(path)
	if err != nil {
		return configError{err}
	}
	running, err := service.Ask(ctx, client(), cfg.Path)
	none := errors.Is(err, api.ErrNoWatcher)
	question, start := "Start your watcher in the background now?", setup.Command(a.configFlag, "start")
	switch {
	case none && cfg.Path == config.SystemPath:
		fmt.Fprintln(out, "To start the watcher for all users, run `sudo gpuwatch service install`.")
		return nil
	case none && !hasSystemConfig():
	case !none && (err != nil || running.Config == cfg.Path):
		compareWithWatcher(ctx, cfg, out, out)
		return nil
	case none || running.Kind != service.Personal:
		note(cmd, "warning: this host's watcher reads another config, so it will not follow your rule; "+
			"to get a message without it, run `%s`", setup.Command(a.configFlag, "wait", "--notify", slices.Min(slices.Collect(maps.Keys(cfg.Notifiers)))))
		return nil
	default:
		fmt.Fprintf(out, "Your running watcher uses %s.\n", configName(running.Config, "the built-in config"))
		question, start = "Restart it with the new config? Its jobs go on.", setup.Command(cfg.Path, "start")
	}
	if terminal != nil {
		if yes, err := terminal.Confirm(ctx, question); err != nil {
			return err
		} else if yes {
			a.configFlag = cfg.Path
			return a.start(cmd)
		}
	}
	fmt.Fprintf(out, "To get the messages, run `%s`.\n", text.Line(start))
	return nil
}
