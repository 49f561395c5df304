package config

import (
	_ "embed" // for the starter
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

//go:embed starter.yaml
var starter string

// NewPath returns the place where [Find] will look for a config, after making
// sure that none is there and that one can be written.
func NewPath(flag string) (path string, err error) {
	if path = Named(flag); path == "" {
		if path, err = userPath(); err != nil {
			return "", fmt.Errorf("%w; name a file with --config", err)
		}
	}
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s: %w; edit it, or name another file with --config", path, fs.ErrExist)
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("making the config's folder: %w", err)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return "", fmt.Errorf("cannot write to %s: %w; name another file with --config", dir, err)
	}
	return path, nil
}

// WriteStarter writes a commented first config at [NewPath], and returns that path.
func WriteStarter(flag string) (path string, err error) {
	if path, err = NewPath(flag); err != nil {
		return "", err
	}
	// Private from the start, since passwords will be typed into it.
	if err := createPrivate(path, starter); err != nil {
		return "", fmt.Errorf("writing the config: %w", err)
	}
	return path, nil
}

// createPrivate writes a file that only its owner can read. It never overwrites.
func createPrivate(path, content string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Close()); err != nil {
		// Half a file would stand in the way of the next try.
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
