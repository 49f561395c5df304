package core

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Reload is a config that has been read again, or the error of reading it. After an
// error the old one stays in force.
type Reload struct {
	Config *config.Config
	Err    error
}

func (in Reload) apply(s *State) {
	cfg, err := in.Config, in.Err
	if err == nil {
		err = s.rules.SetConfig(cfg)
	}
	s.lastRead = config.StateAfter(err, s.out.Now())
	if err != nil {
		s.out.Raise(event.Event{Type: event.ConfigRejected, Message: "the watcher keeps using the old config: " + strings.ReplaceAll(err.Error(), "\n", "; ")})
		return
	}
	s.cfg, s.nextPrune, s.replan = cfg, time.Time{}, true
	s.setGroups()
	s.fleet.owner.LimitsChanged()
	s.sampling.SetConfig(cfg)
	s.sender.SetConfig(cfg)
	s.leases.SetGrace(cfg.Queue.Grace)
	s.out.Do(effect.UseConfig{Config: cfg})
	message := fmt.Sprintf("read %s again: %s", cfg.Path, text.Count(cfg.Written(), "rule"))
	if keys := needRestart(s.setup.Config, cfg); len(keys) > 0 {
		message += "; the change to " + strings.Join(keys, ", ") + " needs a restart"
	}
	s.out.Raise(event.Event{Type: event.ConfigReloaded, Message: message})
}

// Config returns the path of the config in force, and how much of that file is in use.
func (s *State) Config() (path string, state config.State) {
	state = s.lastRead
	state.NeedRestart, state.Blocked = needRestart(s.setup.Config, s.cfg), s.cfg.Blocked()
	counts := s.sender.Counts()
	for i, n := range state.Blocked {
		state.Blocked[i].Waiting = counts[n.Name].Waiting
	}
	return s.cfg.Path, state
}

// needRestart lists the keys that differ and are read only at start.
func needRestart(running, read *config.Config) (keys []string) {
	for _, setting := range []struct {
		key  string
		same bool
	}{
		{"host", running.Host == read.Host},
		{"state_dir", running.StateDir == read.StateDir},
		{"store", running.Store == read.Store},
		{"history.keep", running.History.Keep == read.History.Keep},
		{"history.max_size", running.History.MaxSize == read.History.MaxSize},
		{"web", reflect.DeepEqual(running.Web, read.Web)},
		{"compat", reflect.DeepEqual(running.Compat, read.Compat)},
	} {
		if !setting.same {
			keys = append(keys, setting.key)
		}
	}
	return keys
}
