// Package doctor examines a host, and says what to fix. It changes nothing and
// needs no root. What it says holds no secret, so that it can go in a bug report.
package doctor

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/internal/version"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

// A Status says how much a finding matters.
type Status string

// The statuses.
const (
	OK   Status = "ok"
	Warn Status = "warn" // it works, but may let someone down
	Fail Status = "fail" // something does not work
)

// A Row is one finding.
type Row struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is empty if the status is OK.
	Fix string `json:"fix"`
}

func ok(name, format string, args ...any) Row {
	return Row{Name: name, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// failure makes a row of an error that gives its way out after a semicolon, as
// most here do. For one that does not, the way out is fix.
func failure(name, message, fix string) Row {
	if detail, own, found := strings.Cut(message, "; "); found {
		message, fix = detail, own
	}
	return Row{name, Fail, message, fix}
}

// answerTimeout bounds a question to the watcher, to a Redis or to Slack.
const answerTimeout = 5 * time.Second

// A Host is what there is to examine.
type Host struct {
	Driver  *nvml.Source
	Watcher api.Client
	Locks   guard.Locks
	// Files is the root of the file system.
	Files fs.FS
	// Config is the one that this shell would give a watcher. It is nil if it
	// cannot be read, and ConfigError then says why.
	Config      *config.Config
	ConfigError error
}

// Examine returns the findings. What may be slow is looked at side by side.
func (h Host) Examine(ctx context.Context) []Row {
	var (
		tasks         sync.WaitGroup
		snapshot      *sampler.Snapshot
		driver, redis []Row
		slack         []Row
	)
	tasks.Go(func() { snapshot, driver = examineDriver(ctx, h.Driver) })
	tasks.Go(func() { redis = examineRedis(ctx, h.Config) })
	tasks.Go(func() { slack = examineSlack(ctx, h.Config) })
	running, watcher := h.examineWatcher(ctx)
	tasks.Wait()
	return slices.Concat(
		[]Row{versionRow()}, driver,
		[]Row{h.configRow(running)}, watcher,
		[]Row{h.locksRow(running, snapshot), h.stateRow(running)},
		h.loginOf(running).rows(), redis, slack)
}

func versionRow() Row {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	return ok("version", "gpuwatch %s, on Linux %s, %s", version.String(), unix.ByteSliceToString(system.Release[:]), runtime.GOARCH)
}

// Failed reports whether something does not work.
func Failed(rows []Row) bool {
	return slices.ContainsFunc(rows, func(r Row) bool { return r.Status == Fail })
}

// Write shows rows as a table, with each fix under its finding.
func Write(w io.Writer, rows []Row, style terminal.Style) error {
	tones := map[Status]terminal.Tone{OK: terminal.Good, Warn: terminal.Warn, Fail: terminal.Bad}
	table := terminal.Table{Columns: []terminal.Column{{Title: "STATUS"}, {Title: "NAME"}, {Title: "DETAIL", Wrap: true}}}
	for _, r := range rows {
		table.Add(tones[r.Status].Cell(string(r.Status)), terminal.Plain.Cell(r.Name), terminal.Plain.Cell(r.Detail))
		if r.Fix != "" {
			table.Add(terminal.Cell{}, terminal.Cell{}, terminal.Accent.Cell("Fix: "+r.Fix))
		}
	}
	return table.Write(w, style)
}
