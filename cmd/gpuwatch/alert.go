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
		Short: "Be told when GPUs match, or when a process of yours ends",
		Long: `Add a rule of your own, and print its id. It survives a restart of the watcher,
and ends when it has fired, unless --keep. One with --pid lasts until that process ends.`,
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
					return exitWith(exitUnmet, fmt.Errorf("no process of yours has PID %d; `gpuwatch status` shows those on GPUs", pid))
				}
				r.GPUs, r.Process = 0, &model.AlertProcess{Process: model.Process(process), Idle: idle}
			case cmd.Flags().Changed("idle"):
				return errors.New("--idle needs --pid; to wait for an idle GPU, use --when idle")
			case cancel == "" && r.When == "":
				return errors.New("say what to wait for, as in `gpuwatch alert --when idle`, or give --pid, --list or --cancel")
			case cancel != "":
				id, err := strconv.ParseInt(strings.TrimPrefix(cancel, "alert-"), 10, 64)
				if err != nil {
					return errors.New("--cancel takes an id of `gpuwatch alert --list`")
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
	flags.Var((*durationFlag)(&r.For), "for", "how long each must have matched")
	flags.Var((*durationFlag)(&r.Reserve), "reserve", "hold them for me this long")
	flags.IntVar(&pid, "pid", 0, "tell me when my process with this `PID` ends")
	flags.Var((*durationFlag)(&idle), "idle", "with --pid: also when it leaves its GPU unused this long")
	flags.StringVar(&r.Via, "via", "", "send it through this `NOTIFIER`")
	flags.StringVar(&r.To, "to", "", "send it to this `ADDRESS`")
	flags.BoolVar(&r.Keep, "keep", false, "tell me every time")
	flags.BoolVar(&r.Fleet, "fleet", false, "any host of the fleet will do")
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
	warnOfDoubts(cmd, r.When)
	warnOfProblems(cmd)
	alert, err := callOrStart(a, cmd, api.AddAlert, r)
	if err != nil {
		return err
	}
	if len(alert.Routes) == 0 {
		note(cmd, "the watcher has no notifier, so this will show only in `gpuwatch events`; `gpuwatch init` sets one up")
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
