package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newAlertCommand(a *app) *cobra.Command {
	var r model.AlertRequest
	var list, asJSON bool
	var cancel string
	var pid int
	var idle time.Duration
	cmd := &cobra.Command{
		Use:   "alert",
		Short: "Get a message when GPUs are free, or when your program ends",
		Long: `Add an alert, and print its id. An alert sends one message and is then removed,
unless you give --keep. An alert with --pid stays until that process ends.
Alerts are not lost when the watcher restarts.`,
		Example: `  gpuwatch alert --when 'memory_free > 40GiB' --gpus 2 --for 5m --reserve 30m
  gpuwatch alert --when idle --gpus 4 --fleet --via lab
  gpuwatch alert --pid 4184 --idle 20m
  gpuwatch alert --list
  gpuwatch alert --cancel 3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case list:
				return listAlerts(cmd, asJSON)
			case cmd.Flags().Changed("pid"):
				process, err := proc.Find(pid)
				if err != nil {
					return exitWith(exitUnmet, fmt.Errorf("you have no process with PID %d; `gpuwatch status` shows the processes on each GPU", pid))
				}
				r.GPUs, r.Process = 0, &model.AlertProcess{Process: model.Process(process), Idle: idle}
			case cmd.Flags().Changed("idle"):
				return errors.New("--idle needs --pid; to wait for an idle GPU, use --when idle")
			case cancel == "" && r.When == "":
				return errors.New("say what to wait for, as in `gpuwatch alert --when idle`, or give --pid, --list or --cancel")
			case cancel != "":
				id, err := strconv.ParseInt(strings.TrimPrefix(cancel, "alert-"), 10, 64)
				if err != nil {
					return errors.New("--cancel needs an id; `gpuwatch alert --list` shows the ids")
				}
				_, err = api.CancelAlert.Call(cmd.Context(), client(), id)
				return err
			}
			return a.addAlert(cmd, r)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.When, "when", "", "the condition on each GPU: `EXPR`")
	flags.IntVar(&r.GPUs, "gpus", 1, "how many GPUs must match: `N`")
	flags.Var((*durationFlag)(&r.For), "for", "how long each GPU must match before you get the message")
	flags.Var((*durationFlag)(&r.Reserve), "reserve", "also reserve the GPUs for me for this long")
	flags.IntVar(&pid, "pid", 0, "tell me when my process with this `PID` ends")
	flags.Var((*durationFlag)(&idle), "idle", "with --pid: also when it leaves its GPU unused this long")
	flags.StringVar(&r.Via, "via", "", "send it through this `NOTIFIER`")
	flags.StringVar(&r.To, "to", "", "send it to this `ADDRESS`")
	flags.BoolVar(&r.Keep, "keep", false, "tell me every time, not only once")
	flags.BoolVar(&r.Fleet, "fleet", false, "look for the GPUs on every host of the fleet")
	flags.BoolVar(&list, "list", false, "list my alerts")
	flags.BoolVar(&asJSON, "json", false, "with --list: print JSON")
	flags.StringVar(&cancel, "cancel", "", "remove the alert with this `ID`")
	a.completeNotifiers(cmd, "via")
	exclusiveFlags(cmd, "when", "pid", "list", "cancel")
	for _, name := range []string{"gpus", "for", "reserve"} {
		exclusiveFlags(cmd, "pid", name)
	}
	return cmd
}

func (a *app) addAlert(cmd *cobra.Command, r model.AlertRequest) error {
	warnOfMistakes(cmd, r.When)
	warnOfProblems(cmd)
	alert, err := callOrStart(a, cmd, api.AddAlert, r)
	if err != nil {
		return err
	}
	if len(alert.Routes) == 0 {
		note(cmd, "you will get no message, because the watcher has no notifier; the alert will show only in `gpuwatch events`. To set up mail or Slack, run `gpuwatch init`")
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), alert.ID)
	return err
}

func listAlerts(cmd *cobra.Command, asJSON bool) error {
	alerts, err := api.Alerts.Call(cmd.Context(), client(), api.None{})
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd, alerts)
	case len(alerts) == 0:
		note(cmd, "you have no alert")
		return nil
	}
	return terminal.Alerts(cmd.OutOrStdout(), alerts, style(cmd))
}
