package chaos

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A script is a Source whose snapshots a test makes up, their times included.
type script func() *sampler.Snapshot

func (s script) Sample(context.Context) (*sampler.Snapshot, error) { return s(), nil }
func (script) Close() error                                        { return nil }

func card(index int, util float64) sampler.GPU {
	return sampler.GPU{
		Index: index, UUID: driver.UUID(index), Name: "H100", Util: sampler.Known(util), Processes: []sampler.Process{},
		MemoryUsed: sampler.Known(0), MemoryFree: sampler.Known(80000), MemoryTotal: sampler.Known(80000),
	}
}

func parse(t *testing.T, text string) *config.Config {
	cfg, err := config.Parse("config.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// embed runs a watcher in this process, until stop or the end of the test.
func embed(t *testing.T, dir string, cfg *config.Config, source script, show func(event.Event)) (client api.Client, stop func()) {
	w, err := daemon.Open(daemon.Options{
		Config: cfg, Source: source, StateDir: dir, Locks: guard.Locks(filepath.Join(dir, "locks")),
		Supervisor: []string{lab.Binary(), supervisorRole},
		Show:       show, Log: func(remark string) { t.Errorf("the watcher remarks: %s", remark) },
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	wait := w.Start(ctx)
	stop = sync.OnceFunc(func() {
		cancel()
		if err := wait(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return w.ClientFor(me()), stop
}

func me() model.Caller {
	return model.Caller{User: model.User{Name: proc.UserName(os.Geteuid()), UID: os.Geteuid()}, GID: os.Getegid()}
}
