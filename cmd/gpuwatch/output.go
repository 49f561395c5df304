package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

// note tells the user of something that is no result.
func note(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), "gpuwatch:", text.Line(fmt.Sprintf(format, args...)))
}

// retrying returns what tells of a watcher that is away, to a command that waits for it.
func retrying(cmd *cobra.Command) func(error) {
	return func(err error) { note(cmd, "still waiting, although %v", err) }
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	out := json.NewEncoder(cmd.OutOrStdout())
	out.SetIndent("", "  ")
	return out.Encode(value)
}

func style(cmd *cobra.Command) terminal.Style { return terminal.StyleFor(cmd.OutOrStdout()) }
