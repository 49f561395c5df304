package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpuwatch/gpuwatch/internal/version"
)

func newRootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "gpuwatch",
		Short: "Watch shared GPUs, get a message when they are free, and queue jobs for them",
		Example: `  gpuwatch demo                         # try it; no GPU is needed
  gpuwatch status                       # who is on which GPU
  gpuwatch submit -- python train.py    # starts when a GPU is free
  gpuwatch init                         # mail or Slack when a GPU is free`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&a.configFlag, "config", "c", "", "read this config `FILE`")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	cobra.AddTemplateFunc("wrapped", func(flags *pflag.FlagSet) string { return flags.FlagUsagesWrapped(80) })
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", " | wrapped"))
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...func(*app) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, newCommand := range commands {
			cmd := newCommand(a)
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Everyday commands", newStatusCommand, newAlertCommand, newSubmitCommand, newQueueCommand, newShowCommand, newLogsCommand, newCancelCommand)
	group("More for jobs", newRunCommand, newWhyCommand, newEditCommand, newRetryCommand, newPauseCommand, newResumeCommand)
	group("Find and reserve GPUs", newFreeCommand, newForecastCommand, newWaitCommand, newAcquireCommand, newReleaseCommand, newRenewCommand, newLeasesCommand, newBookCommand)
	group("Look back", newEventsCommand, newReportCommand, newReplayCommand)
	group("Run the watcher", newDemoCommand, newInitCommand, newCheckCommand, newDoctorCommand, newWatchCommand, newStartCommand, newStopCommand,
		newDrainCommand, newUndrainCommand, newRepairCommand, newServiceCommand)
	const about = "About gpuwatch"
	group(about, newManCommand)
	root.SetHelpCommandGroupID(about)
	root.SetCompletionCommandGroupID(about)
	group("Replacements for older scripts", newPoolCommand, newRecordCommand, newProfileCommand)
	addOtherNames(root)
	return root
}
