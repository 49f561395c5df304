package watcher

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Reload takes a config that has been read again, or the error of reading it.
// After an error the old one stays in force.
func (w *Watcher) Reload(cfg *config.Config, err error) {
	w.post(func() {
		if err == nil {
			err = w.useRules(cfg)
		}
		w.lastRead = config.StateAfter(err, time.Now())
		if err != nil {
			w.emit(event.Event{Type: event.ConfigRejected,
				Message: "the old config stays in force: " + strings.ReplaceAll(err.Error(), "\n", "; ")})
			return
		}
		w.cfg, w.nextPrune = cfg, time.Time{}
		w.sampling.regular = time.Time{}
		w.useNotifiers()
		message := fmt.Sprintf("read %s again: %s", cfg.Path, text.Count(cfg.Written(), "rule"))
		if keys := needRestart(w.options.Config, cfg); len(keys) > 0 {
			message += "; the change to " + strings.Join(keys, ", ") + " takes a restart"
		}
		w.emit(event.Event{Type: event.ConfigReloaded, Message: message})
	})
}

func (w *Watcher) configState() config.State {
	s := w.lastRead
	s.NeedRestart, s.Blocked = needRestart(w.options.Config, w.cfg), w.cfg.Blocked()
	for i, n := range s.Blocked {
		s.Blocked[i].Waiting = w.deliveries[n.Name].Waiting
	}
	return s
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
