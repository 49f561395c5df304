package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newManCommand(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the help of every command as a manual page",
		Example: "  gpuwatch man | man -l -",
		Args:    cobra.NoArgs,
		Hidden:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), manual(cmd.Root()))
			return err
		},
	}
}

const manualEnd = `.SH ENVIRONMENT
.TP
.B GPUWATCH_CONFIG
The config, unless \-\-config names one.
.TP
.B GPUWATCH_STATE_DIR
The folder of the watcher's state, job logs and history.
.TP
.B GPUWATCH_SOCKET
Where the watcher listens.
.TP
.B GPUWATCH_LOCK_DIR
The folder of GPU locks, which must be the same for all users of a host.
.SH FILES
.TP
.IR ~/.config/gpuwatch/config.yaml ", " /etc/gpuwatch/config.yaml
The config: the first that exists.
.TP
.IR /var/lib/gpuwatch ", " ~/.local/state/gpuwatch/HOST
The state of the system's watcher, and of a personal one.
.TP
.IR /run/lock/gpuwatch ", " /tmp/gpuwatch\-locks
The GPU locks: the second where the first cannot be made.
.SH EXIT STATUS
A command that runs a program passes on that program's status. Otherwise:
.IP 0
Done.
.IP 1
The condition was not met, or the request was refused.
.IP 2
Bad usage, config or input file.
.IP 3
No driver, watcher or store.
`

// manual returns the page in roff.
func manual(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH GPUWATCH 1 \"\" \"gpuwatch %s\"\n.nh\n.ad l\n", root.Version)
	fmt.Fprintf(&page, ".SH NAME\ngpuwatch \\- %s\n", roff(root.Short))
	page.WriteString(".SH SYNOPSIS\n.B gpuwatch\n.I COMMAND\n[flags]\n")
	describeUse(&page, root)
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, ".SH %s\n", roff(strings.ToUpper(group.ID)))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				describeCommand(&page, cmd)
			}
		}
	}
	return page.String() + manualEnd
}

func describeCommand(page io.Writer, cmd *cobra.Command) {
	if cmd.Hidden {
		return
	}
	fmt.Fprintf(page, ".SS %s\n%s.\n", roff(cmd.UseLine()), roff(cmd.Short))
	if cmd.Long != "" {
		fmt.Fprintf(page, ".PP\n%s\n", roff(cmd.Long))
	}
	describeUse(page, cmd)
	for _, sub := range cmd.Commands() {
		describeCommand(page, sub)
	}
}

// describeUse writes a command's flags and examples.
func describeUse(page io.Writer, cmd *cobra.Command) {
	cmd.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		names := "--" + f.Name
		if f.Shorthand != "" {
			names = "-" + f.Shorthand + ", " + names
		}
		value, usage := pflag.UnquoteUsage(f)
		switch f.DefValue {
		case "", "0", "0s", "false", "[]":
		default:
			usage += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(page, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), roff(value), roff(usage))
	})
	if cmd.Example != "" {
		fmt.Fprintf(page, ".PP\n.nf\n%s\n.fi\n", roff(cmd.Example))
	}
}

// roff escapes text, so that no line is a request, and a command that is copied
// from the page has the characters that a shell expects.
func roff(s string) string {
	return strings.NewReplacer(
		`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`, "…", "...", "\n.", "\n\\&.",
	).Replace("\n" + s)[1:]
}
