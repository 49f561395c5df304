package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// otherNames has, for each command of other tools, what does its work here. A guess
// from the spelling would answer top with stop.
var otherNames = map[string]string{
	"kill": "cancel", "rm": "cancel", "scancel": "cancel",
	"top": "status", "sinfo": "status",
	"ps": "queue", "ls": "queue", "list": "queue", "jobs": "queue", "squeue": "queue", "sacct": "queue --all",
	"sbatch": "submit", "srun": "run", "salloc": "acquire", "sattach": "logs -f", "sstat": "show", "sprio": "why",
	"sreport": "report", "sshare": "report", "scontrol": "show|edit|pause|resume",
}

func addOtherNames(root *cobra.Command) {
	for name, ours := range otherNames {
		root.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("unknown command %q; did you mean `gpuwatch %s`?", name, ours)
			},
		})
	}
}
