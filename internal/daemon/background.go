package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// StartInBackground runs command, which starts a watcher, as nobody's child and in
// a session of its own. It returns once a watcher answers, with the path of its log.
func StartInBackground(ctx context.Context, command []string, stateDir string, client api.Client) (logPath string, err error) {
	if err := makeStateDir(stateDir); err != nil {
		return "", err
	}
	logPath = filepath.Join(stateDir, "watcher.log")
	log, err := os.OpenFile(logPath, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer log.Close()
	from, _ := log.Seek(0, io.SeekEnd)

	shell := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `"$@" >&2 & echo $!`, "sh"}, command...)...)
	shell.Env, shell.Dir, shell.Stderr = absoluteEnv(), "/", log
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	printed, err := shell.Output()
	if err != nil {
		return "", err
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(printed)))
	started, _ := proc.Find(pid) // one that has failed already is not alive
	for {
		// If it has gone, another command's watcher may have won the state.
		alive := started.Alive()
		if _, err = api.Info.Call(ctx, client, api.None{}); !errors.Is(err, api.ErrNoWatcher) {
			return logPath, err
		}
		if !alive {
			said, _ := io.ReadAll(io.NewSectionReader(log, from, 4096))
			return "", fmt.Errorf("it said: %s", strings.TrimSpace(string(said)))
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// absoluteEnv returns the environment for a process in another folder.
func absoluteEnv() []string {
	env := os.Environ()
	for _, name := range []string{"GPUWATCH_CONFIG", "GPUWATCH_STATE_DIR", "GPUWATCH_SOCKET", "GPUWATCH_LOCK_DIR"} {
		if path, err := filepath.Abs(os.Getenv(name)); err == nil && os.Getenv(name) != "" {
			env = append(env, name+"="+path)
		}
	}
	return env
}
