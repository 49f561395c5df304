// Package slack answers /gpu and the buttons of messages, over Socket Mode. It is a
// client of the API like any other, and acts as each member's own account.
package slack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A Watcher is what the service needs of the one that it runs in.
type Watcher struct {
	ClientFor func(model.Caller) api.Client
	// Leads reports whether this watcher is the one of its fleet that connects for the
	// app with this digest. While the fleet cannot be seen, that is not known.
	Leads func(ctx context.Context, digest string) (leads, known bool)
	Log   func(string)
}

// A Service keeps a connection for each Slack app in the config.
type Service struct {
	watcher Watcher
	config  atomic.Pointer[config.Config]
	digests atomic.Pointer[[]string]
	changed chan struct{}
}

// NewService returns one that does nothing until Run.
func NewService(w Watcher, cfg *config.Config) *Service {
	s := &Service{watcher: w, changed: make(chan struct{}, 1)}
	s.SetConfig(cfg)
	return s
}

// SetConfig never blocks. An app whose settings are the same stays connected.
func (s *Service) SetConfig(cfg *config.Config) {
	var digests []string
	for _, app := range cfg.SlackApps() {
		digests = append(digests, digest(app.AppToken))
	}
	s.config.Store(cfg)
	s.digests.Store(&digests)
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Digests names the apps to the other watchers of a fleet.
func (s *Service) Digests() []string { return *s.digests.Load() }

// digest has the form of a lease's id, and tells nothing of its input.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:model.IDBytes])
}

// leadEvery is how often a watcher looks whether it is its turn to connect.
const leadEvery = 5 * time.Second

// Run returns when ctx ends.
func (s *Service) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	running := map[config.SlackApp]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		wanted := map[config.SlackApp]context.CancelFunc{}
		for _, settings := range s.config.Load().SlackApps() {
			if wanted[settings] = running[settings]; wanted[settings] == nil {
				appCtx, stop := context.WithCancel(ctx)
				wanted[settings] = stop
				tasks.Go(func() { newApp(s, settings).connectInTurn(appCtx) })
			}
			delete(running, settings)
		}
		for _, stop := range running {
			stop()
		}
		running = wanted
	}
}

// connectInTurn is connected for as long as this watcher leads. Slack gives an envelope
// to any connection, so with a single one, every repeat and every limit is seen in one place.
func (a *app) connectInTurn(ctx context.Context) {
	leads, known := a.watcher.Leads(ctx, digest(a.AppToken))
	for leads = leads || !known; ctx.Err() == nil; leads = !leads {
		turn, end := context.WithCancel(ctx)
		var connection sync.WaitGroup
		if leads {
			connection.Go(func() { a.stayConnected(turn) })
		} else {
			a.logf("another watcher of the fleet answers")
		}
		for sleep(ctx, leadEvery) == nil {
			if now, known := a.watcher.Leads(ctx, digest(a.AppToken)); known && now != leads {
				break
			}
		}
		end()
		connection.Wait()
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
