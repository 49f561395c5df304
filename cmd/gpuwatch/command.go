package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
)

func shellFlag(cmd *cobra.Command, shell *bool) {
	cmd.Flags().BoolVar(shell, "shell", false, "run the command with bash; put the whole line in quotes")
}

// checkCommandArgs is the argument check of commands that run one.
func checkCommandArgs(cmd *cobra.Command, args []string, shell bool) error {
	switch {
	case len(args) == 0:
		return fmt.Errorf("there is no command; put it after --, as in `%s -- python train.py`", cmd.CommandPath())
	case shell && len(args) > 1:
		return fmt.Errorf("--shell takes one line; put it in quotes, as in `%s --shell -- 'python train.py > run.log'`", cmd.CommandPath())
	}
	return nil
}

// parseCommand reads arguments that checkCommandArgs has passed.
func parseCommand(parser *cmdline.Parser, args []string, shell bool) (cmdline.Command, error) {
	if shell {
		return parser.Line(args[0])
	}
	return parser.Args(args)
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		note(cmd, "warning: %s", warning)
	}
}
