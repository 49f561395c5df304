package daemon

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
)

const (
	// The file is polled, because inotify misses an edit made on another host of
	// an NFS home, and loses track of links and renames.
	lookEvery = time.Second
	// saveTakes is how long a file must stay as it is before it is read.
	saveTakes = 200 * time.Millisecond
)

// A fileVersion tells one state of a file from the next. A missing file's is zero.
type fileVersion struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func versionOf(path string) fileVersion {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return fileVersion{}
	}
	return fileVersion{stat.Ino, stat.Size, stat.Ctim}
}

// versionsOf returns those of a config file and of its secret files.
func versionsOf(path string, secretFiles []string) []fileVersion {
	versions := []fileVersion{versionOf(path)}
	for _, file := range secretFiles {
		versions = append(versions, versionOf(file))
	}
	return versions
}

// reloadOnChange reads the config again when it or a secret file is saved, and on
// SIGHUP. With no path it waits for a file to appear where one is looked for.
func reloadOnChange(ctx context.Context, w *Watcher, first *config.Config, loaded []fileVersion) {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	path, secretFiles := first.Path, first.SecretFiles()
	seen, wait, inForce := loaded, lookEvery, first
	lookUpGroups := func() { w.inputs.Put(core.UnixGroups{Members: w.groups.lookUp(ctx, inForce, w.journal.Log)}) }
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-hangUp:
			asked = true
		case <-time.After(wait):
		}
		if path == "" {
			path, _ = config.Find("") // it has not failed at start
		}
		now := versionsOf(path, secretFiles)
		wait = lookEvery
		if !asked && !slices.Equal(now, seen) {
			seen, wait = now, saveTakes
		} else if asked || !slices.Equal(now, loaded) {
			cfg, err := Load(path)
			if cfg != nil && !slices.Equal(cfg.SecretFiles(), secretFiles) {
				secretFiles = cfg.SecretFiles()
				now = append(now[:1], versionsOf(path, secretFiles)[1:]...)
			}
			seen, loaded = now, now
			if err == nil {
				inForce = cfg
				lookUpGroups()
			}
			w.inputs.Put(core.Reload{Config: cfg, Err: err})
		} else if w.groups.due() {
			lookUpGroups()
		}
	}
}

// Load reads a config for a watcher.
func Load(path string) (*config.Config, error) {
	cfg, err := config.Load(path)
	if err == nil {
		err = cfg.Runnable()
	}
	return cfg, err
}
