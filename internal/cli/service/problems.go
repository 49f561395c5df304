package service

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A Problem is a way in which a running watcher does not do what its config file says.
type Problem struct {
	What string
	// Why has a line for each place in the config, if there are any to name.
	Why string
	Fix string
}

// Problems lists what the watcher itself knows to be wrong.
func (r Running) Problems() []Problem {
	var list []Problem
	state := r.ConfigState
	if state.Rejected != "" {
		list = append(list, Problem{Why: state.Rejected, Fix: r.Kind.supply(state.MissingVariables),
			What: "the watcher runs on an older config, because it rejected the saved one"})
	}
	if len(state.NeedRestart) > 0 {
		list = append(list, Problem{Fix: r.Kind.Restart(),
			What: "the watcher runs on an older config for " + strings.Join(state.NeedRestart, ", ") + ", which it reads only when it starts"})
	}
	for _, n := range state.Blocked {
		effect := "so its messages will wait"
		if n.Waiting > 0 {
			effect = "and has " + text.Count(n.Waiting, "message") + " waiting for it"
		}
		list = append(list, Problem{Why: n.Reason, Fix: r.Kind.supply(n.MissingVariables),
			What: fmt.Sprintf("the watcher cannot use notifier %q, %s", n.Name, effect)})
	}
	return list
}

// OtherValues reports those of a config's variables, and of the proxy's, that this
// process has and the watcher has not, or has with another value. What works here
// may then fail there.
func (r Running) OtherValues(variables []string) []Problem {
	differ := slices.DeleteFunc(slices.Concat(variables, []string{"HTTPS_PROXY", "https_proxy"}), func(name string) bool {
		return os.Getenv(name) == "" || os.Getenv(name) == r.env[name]
	})
	if r.env == nil || len(differ) == 0 {
		return nil
	}
	return []Problem{{What: "the watcher does not have this shell's value of " + strings.Join(differ, ", "), Fix: r.Kind.supply(differ)}}
}
