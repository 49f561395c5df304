package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newAlertCommand(a *app) *cobra.Command {
	var r model.AlertRequest
	var list, asJSON bool
	var cancel string
	cmd := &cobra.Command{
		Use:   "alert",
		Short: "Be told when GPUs match, with no config edit",
		Long: `Add a rule of your own, and print its id. It survives a restart of the watcher,
and ends when it has fired, unless --keep.`,
		Example: `  gpuwatch alert --when 'memory_free > 40GiB' --gpus 2 --for 5m --reserve 30m
  gpuwatch alert --when idle --gpus 4 --fleet --via lab
  gpuwatch alert --list
  gpuwatch alert --cancel 3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case list:
				return listAlerts(cmd, asJSON)
			case cancel == "" && r.When == "":
				return errors.New("say what to wait for, as in `gpuwatch alert --when idle`, or give --list or --cancel")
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
	flags.StringVar(&r.Via, "via", "", "send it through this `NOTIFIER`")
	flags.StringVar(&r.To, "to", "", "send it to this `ADDRESS`")
	flags.BoolVar(&r.Keep, "keep", false, "tell me every time")
	flags.BoolVar(&r.Fleet, "fleet", false, "any host of the fleet will do")
	flags.BoolVar(&list, "list", false, "list my alerts")
	flags.BoolVar(&asJSON, "json", false, "with --list: print JSON")
	flags.StringVar(&cancel, "cancel", "", "remove the alert with this `ID`")
	a.completeNotifiers(cmd, "via")
	exclusiveFlags(cmd, "when", "list", "cancel")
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
