package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
)

// SystemPath is the config of a watcher that serves the whole host.
const SystemPath = "/etc/gpuwatch/config.yaml"

// Find returns the config to read: the one that flag or GPUWATCH_CONFIG names,
// else the user's, else the system's. An empty path means the built-in one.
func Find(flag string) (path string, err error) {
	return find(flag, SystemPath)
}

func find(flag, system string) (string, error) {
	if path := Named(flag); path != "" {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("config %s does not exist; `gpuwatch init --config %[1]s` writes one", path)
		}
		return path, nil
	}
	// Lstat, so that a broken link is reported and not passed over.
	if path, err := userPath(); err == nil {
		if _, err := os.Lstat(path); err == nil {
			return path, nil
		}
	}
	// A system config that root keeps private is not meant for this user.
	if f, err := os.Open(system); err == nil {
		return system, f.Close()
	}
	return "", nil
}

// Named returns the config that flag or GPUWATCH_CONFIG names, if either does.
func Named(flag string) string { return cmp.Or(flag, os.Getenv("GPUWATCH_CONFIG")) }

func userPath() (string, error) {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "gpuwatch", "config.yaml"), nil
}

// Load reads the config at path. An empty path gives the built-in one.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse("", nil)
	}
	data, err := readAtMost(path, maxFileSize+1)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	return Parse(path, data)
}

func readAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

// Parse reads a config from data. Its name stands in errors, and its relative
// paths start at name's folder. The error has a line for each mistake.
//
// A variable that is not set is no error by itself; see [Config.Unresolved].
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{variables: map[string]bool{}, findings: findings{file: name, expansions: map[place]*strings.Replacer{}}}
	if name != "" {
		var err error
		if c.Path, err = filepath.Abs(name); err != nil {
			return nil, fmt.Errorf("locating the config: %w", err)
		}
	}
	d := &decoder{config: c, findings: &c.findings, ruleLines: map[string]int{}}
	if root, ok := d.parse(data); ok {
		d.decode(value{node: root}, reflect.ValueOf(c).Elem(), field{})
	}
	if len(d.errors) > 0 {
		return nil, d.join(append(d.errors, d.missing(nil)...))
	}
	return c, nil
}
