package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// OwnScope returns the words that run a command in a cgroup of its own, out of
// reach of what ends a login's processes. A host without systemd needs none. An
// error says why the command has to stay in this login, and the way out.
func OwnScope(ctx context.Context) ([]string, error) {
	program, err := exec.LookPath("systemd-run")
	if err != nil {
		return nil, nil
	}
	// Without lingering a scope is worse than the login: it always ends at the last logout.
	if linger, _ := askSystemd(ctx, "loginctl", "show-user", strconv.Itoa(os.Geteuid()), "--property=Linger"); linger == "Linger=no" {
		return nil, errors.New("run `loginctl enable-linger`, then `gpuwatch start`")
	}
	// With Delegate, a job that the kernel kills for its memory does not end the
	// whole scope. OOMPolicy says so too, but scopes take it only from systemd 253.
	words := []string{program, "--user", "--scope", "--quiet", "--collect", "--description=gpuwatch",
		"--property=Delegate=yes", "--property=TasksMax=infinity", "--"}
	if said, err := askSystemd(ctx, program, append(words[1:], "true")...); err != nil {
		return nil, fmt.Errorf("`systemd-run --user` failed (%s), so ask root for `gpuwatch service install`", cmp.Or(said, err.Error()))
	}
	return words, nil
}

func askSystemd(ctx context.Context, program string, args ...string) (said string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}
