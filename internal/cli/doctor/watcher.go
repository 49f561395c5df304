package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/version"
)

// examineWatcher also returns the watcher, or nil if none answers.
func (h Host) examineWatcher(ctx context.Context) (*service.Running, []Row) {
	const name = "watcher"
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var path string
	if h.Config != nil {
		path = h.Config.Path
	}
	running, err := service.Ask(ctx, h.Watcher, path)
	switch {
	case errors.Is(err, api.ErrNoWatcher):
		return nil, []Row{ok(name, "none is running")}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, api.ErrSuspended):
		return nil, []Row{{name, Fail, "it does not answer", "check whether its process is stopped or its disk is stuck"}}
	case err != nil:
		return nil, []Row{failure(name, err.Error(), "see the watcher's log")}
	}
	return &running, []Row{watcherRow(running), h.watcherConfigRow(running), h.watcherGPUsRow(ctx)}
}

// watcherGPUsRow asks for what only the watcher knows, for the driver reports an Xid just once.
func (h Host) watcherGPUsRow(ctx context.Context) Row {
	const name = "watcher's GPUs"
	s, err := api.Snapshot.Call(ctx, h.Watcher, api.None{})
	if errors.Is(err, context.DeadlineExceeded) {
		return Row{name, Warn, "it is still waiting for the driver", "see the rows on the driver, and `gpuwatch status`"}
	} else if err != nil {
		return failure(name, err.Error(), driverFix)
	}
	var faults []string
	for _, gpu := range s.GPUs {
		if fault := cmp.Or(string(gpu.Error), gpu.Fault); fault != "" {
			faults = append(faults, fmt.Sprintf("GPU %d is out of service: %s", gpu.Index, fault))
		}
	}
	if len(faults) > 0 {
		return Row{name, Fail, strings.Join(faults, ". "), "once the cause is gone, `gpuwatch undrain` puts a GPU back"}
	}
	return ok(name, "it reads %s, and knows of no fault", text.Count(len(s.GPUs), "GPU"))
}

func watcherRow(running service.Running) Row {
	row := ok("watcher", "PID %d of %s runs gpuwatch %s", running.PID, running.User, cmp.Or(running.Version, "of an earlier release"))
	if running.Version != version.String() {
		row.Status, row.Detail, row.Fix = Warn, row.Detail+", which is not this program's version", running.Kind.Restart()
	}
	return row
}

func (h Host) watcherConfigRow(running service.Running) Row {
	const name = "watcher's config"
	if problems := running.Problems(); len(problems) > 0 {
		return problemRow(name, Fail, problems)
	}
	row := ok(name, "it uses %s", configName(running.Config))
	switch {
	case running.Version == "":
		row.Status, row.Fix = Warn, running.Kind.Restart()
		row.Detail += ", but is too old to say whether it has read the latest config, or can lock GPUs"
	case h.Config == nil:
	case h.Config.Path == running.Config:
		if problems := running.OtherValues(h.Config.Variables()); len(problems) > 0 {
			return problemRow(name, Warn, problems)
		}
	case h.Config.Path != "":
		row.Status, row.Detail = Warn, fmt.Sprintf("%s, so %s has no effect on it", row.Detail, h.Config.Path)
		row.Fix = "make your changes in the config that it uses, or restart it with --config"
	}
	return row
}

func problemRow(name string, status Status, problems []service.Problem) Row {
	var details, fixes []string
	for _, p := range problems {
		details = append(details, strings.TrimSuffix(p.What+": "+oneLine(p.Why), ": "))
		if !slices.Contains(fixes, p.Fix) {
			fixes = append(fixes, p.Fix)
		}
	}
	return Row{name, status, strings.Join(details, ". "), strings.Join(fixes, "; ")}
}

// configRow is about this shell's config. Its variables matter only for a watcher that is yet to start.
func (h Host) configRow(running *service.Running) Row {
	const name, supply = "config", "export the variables, or make the files, before you start a watcher"
	if h.ConfigError != nil {
		return Row{name, Fail, oneLine(h.ConfigError.Error()), "correct that, and run `gpuwatch check`"}
	}
	if running == nil {
		if err := h.Config.Runnable(); err != nil {
			return Row{name, Fail, oneLine(err.Error()), supply}
		}
		if err := h.Config.Unresolved(); err != nil {
			return Row{name, Warn, oneLine(err.Error()), supply}
		}
	}
	if warnings := h.Config.Lint(nil); len(warnings) > 0 {
		return Row{name, Warn, oneLine(strings.Join(warnings, "\n")), "correct that, and run `gpuwatch check`"}
	}
	return ok(name, "%s is valid", configName(h.Config.Path))
}

func configName(path string) string { return cmp.Or(path, "the built-in config") }

func oneLine(lines string) string { return strings.ReplaceAll(strings.TrimSpace(lines), "\n", ". ") }
