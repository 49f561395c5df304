package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Writable says why this user cannot make files in dir.
func Writable(dir string) error {
	// The slash makes a plain file fail.
	if err := unix.Access(dir+"/", unix.W_OK|unix.X_OK); err != nil {
		return &fs.PathError{Op: "write to", Path: dir, Err: err}
	}
	return nil
}

// Creatable is Writable for a folder that would be made if it is missing.
func Creatable(dir string) error { return Writable(Nearest(dir)) }

// Nearest returns path if it exists, and else the closest folder above it that does.
func Nearest(path string) string {
	for {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}
