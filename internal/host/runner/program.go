package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// defaultPath is searched where the environment has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

type missingProgram struct{ message string }

func (m missingProgram) Error() string { return m.message }
func (missingProgram) Unwrap() error   { return fs.ErrNotExist }

// LookPath finds a program as a shell would, in this folder and with this
// environment.
func LookPath(name, dir string, env []string) (string, error) {
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("its folder is unusable: %w", err)
	}
	// Not filepath.Join, which would resolve ".." without regard to symbolic links.
	within := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return dir + "/" + path
	}
	if strings.Contains(name, "/") {
		return within(name), runnable(name, within(name))
	}
	search := defaultPath
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	for folder := range strings.SplitSeq(search, ":") {
		if path := within(filepath.Join(folder, name)); name != "" && runnable(name, path) == nil {
			return path, nil
		}
	}
	hint := "check its spelling, or give its path"
	if _, err := os.Stat(within(name)); err == nil && name != "" {
		hint = fmt.Sprintf("for the file in this folder, write %q", "./"+name)
	} else if strings.ContainsAny(name, " |;&") {
		hint = "no shell reads the command, so leave out the quotes, or use --shell or sh -c"
	}
	return "", missingProgram{fmt.Sprintf("command %q not found on PATH; %s", name, hint)}
}

func runnable(name, path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return missingProgram{fmt.Sprintf("command %q not found; check its path", name)}
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("command %q is a folder", name)
	case unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS) != nil:
		return fmt.Errorf("command %q is not executable; run chmod +x on it, or name its interpreter first", name)
	}
	return nil
}

// execute finds a program and hands it to exec. Like a shell, it takes a file
// that the kernel cannot run for a shell script.
func execute(args []string, dir string, env []string, exec func(path string, args []string) error) error {
	path, err := LookPath(args[0], dir, env)
	if err != nil {
		return err
	}
	if err = exec(path, args); errors.Is(err, unix.ENOEXEC) {
		err = exec("/bin/sh", append([]string{"sh", path}, args[1:]...))
	}
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot run %q: its interpreter is missing; check its #! line, also for a Windows line ending (%w)", args[0], err)
	}
	if err != nil {
		return fmt.Errorf("cannot run %q: %w", args[0], err)
	}
	return nil
}

// Become runs a program in place of this process, so that the terminal, signals
// and the exit status are its own. It returns only if that fails.
func Become(args, env []string) error {
	return execute(args, ".", env, func(path string, args []string) error { return syscall.Exec(path, args, env) })
}
