package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// cleanupTimeout keeps a service that hangs from holding GPUs for ever.
const cleanupTimeout = time.Minute

// A Cleanup is a command that ends what a service has started for a job or a holder,
// and no signal reaches. A supervisor runs it after their last process has gone.
type Cleanup struct {
	Args, Env []string
	Dir       string
	// Harmless lists, in lower case, the words of failures that mean that nothing is left.
	Harmless []string
	// AlsoBefore runs it before the job too. What it leaves running is not the job's.
	AlsoBefore bool
}

// run must not be called while a job's processes are being reaped. The nil Cleanup does nothing.
func (c *Cleanup) run() error {
	if c == nil {
		return nil
	}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) // Supervise has seen it work
	defer func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }()
	dir := c.Dir
	if _, err := os.Stat(dir); err != nil {
		dir = "/"
	}
	path, err := LookPath(c.Args[0], dir, c.Env)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, withoutToken(c.Env), time.Second
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	said, err := cmd.CombinedOutput()
	harmless := func(words string) bool { return strings.Contains(strings.ToLower(string(said)), words) }
	if err == nil || errors.Is(err, exec.ErrWaitDelay) || slices.ContainsFunc(c.Harmless, harmless) {
		return nil
	}
	return fmt.Errorf("`%s` failed (%w), so something may be left running: %s", strings.Join(c.Args, " "), err, cleanDetail(string(said)))
}

// endClient ends a job's command before its other processes, and returns what is left of
// the grace. A service's client passes TERM on, as would each helper that got one too.
func endClient(ctx context.Context, grace time.Duration, client proc.ID) time.Duration {
	killAt := time.Now().Add(grace)
	End(ctx, grace, func() []proc.ID {
		if client.Alive() {
			return []proc.ID{client}
		}
		return nil
	})
	return time.Until(killAt)
}

// CleanUp has a new supervisor do what one that died could not, and waits for it.
func CleanUp(ctx context.Context, command []string, account *Account, c *Cleanup) error {
	s, err := start(command)
	if err != nil {
		return err
	}
	defer s.Dismiss()
	defer context.AfterFunc(ctx, s.Dismiss)()
	var answer report
	if err = s.wire.send(order{Account: account, Cleanup: c}, nil); err == nil {
		err = s.wire.in.Decode(&answer)
	}
	if answer.Refusal != "" {
		return errors.New(cleanDetail(answer.Refusal))
	}
	return err
}

// CleanUpAfterSelf has c run when this process has exited, however that comes about.
func CleanUpAfterSelf(command []string, c *Cleanup) error {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return err
	}
	return detach(command, Hold{Holder: self, Cleanup: c}, nil)
}
