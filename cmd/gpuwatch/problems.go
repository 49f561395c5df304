package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// warnOfProblems tells where a running watcher does not do what its config says.
func warnOfProblems(cmd *cobra.Command) {
	printProblems(cmd.ErrOrStderr(), watcherProblems(cmd.Context()))
}

// watcherProblems has none for a watcher that is away or slow: that is for the command's own call to report.
func watcherProblems(ctx context.Context) []service.Problem {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	path, _ := config.Find("") // where a watcher without a config will find its first
	running, _ := service.Ask(ctx, client(), path)
	return running.Problems()
}

func printProblems(out io.Writer, problems []service.Problem) {
	for _, p := range problems {
		fmt.Fprintln(out, "gpuwatch: warning:", text.Line(p.What))
		for line := range strings.Lines(p.Why) {
			fmt.Fprintln(out, " ", text.Line(strings.TrimSpace(line)))
		}
		fmt.Fprintf(out, "  To fix this, %s.\n", text.Line(p.Fix))
	}
}
