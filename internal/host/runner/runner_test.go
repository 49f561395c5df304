package runner_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

var supervisorCommand = []string{"/proc/self/exe", "supervise"}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == supervisorCommand[1] {
		_ = runner.Supervise(supervisorCommand)
		syscall.Exit(0) // os.Exit lingers under the race detector
	}
	m.Run()
}

// A bench is a supervisor, and a job's folder in which commands also run.
type bench struct {
	*runner.Supervisor
	t      *testing.T
	dir    string
	folder runner.Folder
}

func newBench(t *testing.T) bench {
	t.Helper()
	t.Parallel()
	pool := runner.Pool{Command: supervisorCommand}
	s, err := pool.Take(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runner.Drop(s.ID); s.Dismiss() })
	dir := t.TempDir()
	return bench{s, t, dir, runner.Folder(dir)}
}

func (b bench) job(attempt int, args ...string) runner.Job {
	return runner.Job{Attempt: attempt, Args: args, Dir: b.dir, Umask: 0o022, Tail: true, Grace: testkit.Timeout}
}

func (b bench) write(name, content string, mode os.FileMode) {
	b.t.Helper()
	// No fork may copy the descriptor, or running the file fails as "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(filepath.Join(b.dir, name), []byte(content), mode); err != nil {
		b.t.Fatal(err)
	}
}

func (b bench) exists(name string) bool {
	_, err := os.Stat(filepath.Join(b.dir, name))
	return err == nil
}

func TestExitCodesAreTheShells(t *testing.T) {
	b := newBench(t)
	b.write("bare", "exit 9\n", 0o755)
	b.write("windows", "#!/bin/sh\r\n", 0o755)
	b.write("data", "", 0o644)
	for i, tc := range []struct {
		args   []string
		code   int
		detail string
	}{
		{[]string{"true"}, 0, ""},
		{[]string{"./bare"}, 9, ""},
		{[]string{"sh", "-c", "kill -HUP $$"}, 129, "killed by SIGHUP"},
		{[]string{"sh", "-c", "kill 0"}, 143, "killed by SIGTERM"},
		{[]string{"bare"}, 127, `write "./bare"`},
		{[]string{"./windows"}, 127, "Windows line ending"},
		{[]string{"./data"}, 126, "chmod +x"},
		{[]string{"/"}, 126, "is a folder"},
	} {
		result, err := b.Run(b.job(i+1, tc.args...), b.folder, nil)
		if err != nil || result.ExitCode != tc.code || !strings.Contains(result.Detail, tc.detail) {
			t.Fatalf("%q gave %+v, %v; want %d and %q", tc.args, result, err, tc.code, tc.detail)
		}
		if begun, recorded := b.folder.Outcome(i + 1); !begun || recorded == nil || recorded.ExitCode != tc.code {
			t.Errorf("%q is recorded as %t, %+v", tc.args, begun, recorded)
		}
	}
}

func TestAnAttemptThatWasStoppedFirstNeverBegins(t *testing.T) {
	b := newBench(t)
	if err := runner.Stop(b.ID, b.folder, 1); err != nil {
		t.Fatal(err)
	}
	if result, err := b.Run(b.job(1, "touch", "ran"), b.folder, nil); err == nil || b.exists("ran") {
		t.Errorf("it gave %+v, %v", result, err)
	}
}

func TestStopLetsAJobCleanUpAndItsLocksAreLentMeanwhile(t *testing.T) {
	b, gpu := newBench(t), []string{"GPU-a"}
	locks := guard.Locks(t.TempDir())
	held, err := locks.Take(gpu, false, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	var result *runner.Result
	ended := make(chan error)
	go func() {
		const script = `trap 'sleep 0.1 && echo saved; exit 3' TERM; touch ready; while :; do sleep 0.05; done 2>&-`
		var err error
		result, err = b.Run(b.job(1, "sh", "-c", script), b.folder, held.Files())
		ended <- err
	}()
	testkit.Eventually(t, "the job is ready", func() bool { return b.exists("ready") })
	borrowed := locks.Adopt(gpu, runner.BorrowLocks(b.ID))
	defer borrowed.Close()
	if len(borrowed) != 1 {
		t.Errorf("borrowed %v", borrowed)
	}
	if err := errors.Join(runner.Stop(b.ID, b.folder, 1), <-ended); err != nil || result.ExitCode != 3 || !strings.HasSuffix(result.Tail, "saved\n") {
		t.Errorf("it gave %+v, %v", result, err)
	}
}

func TestAHoldKeepsItsLocksUntilItsTime(t *testing.T) {
	b, gpu := newBench(t), []string{"GPU-a"}
	locks := guard.Locks(t.TempDir())
	until := time.Now().Add(300 * time.Millisecond)
	held, err := locks.Take(gpu, false, 0)
	if err = errors.Join(err, b.Hold(runner.Hold{Until: until}, held.Files())); err != nil {
		t.Fatal(err)
	}
	held.Close()
	testkit.Eventually(t, "the lock is free", func() bool { held, err = locks.Take(gpu, false, 0); return err == nil })
	if held.Close(); time.Now().Before(until) {
		t.Error("it was free before its time")
	}
}

func TestAResultThatCannotBeTrustedMeansLost(t *testing.T) {
	b := newBench(t)
	if begun, _ := b.folder.Outcome(1); !begun {
		t.Error("a folder that was emptied may have had a marker")
	}
	if err := b.folder.Make(nil); err != nil {
		t.Fatal(err)
	}
	if begun, _ := b.folder.Outcome(1); begun {
		t.Error("an attempt without a marker has not begun")
	}
	b.write("1.started", "", 0o600)
	b.write("good", `{"version": 1}`, 0o600)
	path := filepath.Join(b.dir, "1.result")
	content := func(s string) func() error { return func() error { return os.WriteFile(path, []byte(s), 0o600) } }
	for name, create := range map[string]func() error{
		"torn": content(`{"version": 1, "exit`), "null": content("null"), "newer": content(`{"version": 2}`),
		"endless": content(strings.Repeat(" ", 1<<17) + `{"version": 1}`),
		"a link":  func() error { return os.Symlink("good", path) },
		"a pipe":  func() error { return syscall.Mkfifo(path, 0o600) },
	} {
		_ = os.Remove(path)
		if err := create(); err != nil {
			t.Fatal(err)
		}
		if begun, result := b.folder.Outcome(1); !begun || result != nil {
			t.Errorf("%s: got %t, %+v", name, begun, result)
		}
	}
}

func TestOnlyAPlainFileIsReadAsALog(t *testing.T) {
	for _, output := range []string{"/proc/self/environ", "/dev/zero", "/"} {
		if _, err := runner.Folder(t.TempDir()).OpenLog(nil, output); err == nil || !strings.Contains(err.Error(), "no plain file") {
			t.Errorf("%s gave %v", output, err)
		}
	}
}

func TestAJobIsFoundAndStoppedAfterItsFolderIsEmptied(t *testing.T) {
	b := newBench(t)
	ended := make(chan *runner.Result)
	go func() {
		job := b.job(1, "sh", "-c", "rm ./*; touch ready; exec sleep 600")
		job.Token = "token"
		result, _ := b.Run(job, b.folder, nil)
		ended <- result
	}()
	testkit.Eventually(t, "the job is ready", func() bool { return b.exists("ready") })
	find := func(owner int) runner.Survivor {
		return runner.Survivors(supervisorCommand, map[runner.Folder]int{b.folder: owner})[b.folder]
	}
	testkit.Eventually(t, "the job is found", func() bool { s := find(os.Getuid()); return s.Supervisor == b.ID && s.Token == "token" })
	if s := find(os.Getuid() + 1); s != (runner.Survivor{}) {
		t.Errorf("another user's process was taken for the job: %+v", s)
	}
	if err := runner.Stop(b.ID, b.folder, 1); err != nil {
		t.Error(err)
	}
	if result := <-ended; result == nil || result.Detail != "killed by SIGTERM" {
		t.Errorf("it gave %+v", result)
	}
}
