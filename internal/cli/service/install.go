package service

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrEdited means that a unit is there that Install did not write, or that has
// been changed since.
var ErrEdited = errors.New("has been edited, or was not written by gpuwatch")

// An Outcome is what Install did.
type Outcome int

// The outcomes.
const (
	Created Outcome = iota
	Updated
	Unchanged
)

// Install writes the unit to its Path. It replaces an earlier one of its own,
// and any other only with force.
func (u Unit) Install(force bool) (Outcome, error) {
	text, err := u.Text()
	if err != nil {
		return 0, err
	}
	outcome := Updated
	switch old, err := os.ReadFile(u.Path()); {
	case errors.Is(err, fs.ErrNotExist):
		outcome = Created
	case err != nil:
		return 0, fmt.Errorf("reading the present unit: %w", err)
	case string(old) == text:
		return Unchanged, nil
	case !force && !sealed(string(old)):
		return 0, fmt.Errorf("%s %w", u.Path(), ErrEdited)
	}
	if err := replace(u.Path(), text); err != nil {
		return 0, fmt.Errorf("writing %s: %w", u.Path(), err)
	}
	return outcome, nil
}

// seal heads a unit with its checksum, by which any later version of gpuwatch
// can tell that nobody has edited it.
func seal(body string) string {
	sum := sha256.Sum256([]byte(body))
	return fmt.Sprintf("# Written by gpuwatch service install (%x). Change it with systemctl edit.\n%s", sum[:4], body)
}

func sealed(text string) bool {
	_, body, _ := strings.Cut(text, "\n")
	return text == seal(body)
}

// replace writes a file whole or not at all.
func replace(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".gpuwatch-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(text)
	if err := errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
