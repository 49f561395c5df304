package config

import (
	_ "embed" // for the starter
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed starter.yaml
var starter string

// WriteStarter writes a commented first config where [Find] will look, and
// returns its path. It never overwrites.
func WriteStarter(flag string) (path string, err error) {
	if path = Named(flag); path == "" {
		if path, err = userPath(); err != nil {
			return "", fmt.Errorf("%w; name a file with --config", err)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", fmt.Errorf("making the config's folder: %w", err)
	}
	// Private from the start, since passwords will be typed into it.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s: %w; edit it, or name another file with --config", path, fs.ErrExist)
	} else if err != nil {
		return "", fmt.Errorf("writing the config: %w", err)
	}
	_, err = f.WriteString(starter)
	if err = errors.Join(err, f.Close()); err != nil {
		// Half a file would stand in the way of the next try.
		return "", fmt.Errorf("writing the config: %w", errors.Join(err, os.Remove(path)))
	}
	return path, nil
}
