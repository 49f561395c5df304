package cmdline

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// gitTimeout keeps a huge work tree, or a slow disk, from holding up a submit.
const gitTimeout = 2 * time.Second

// Checkout asks git about a folder. It returns nothing if git cannot tell.
func Checkout(ctx context.Context, dir string) (c model.Checkout) {
	if !inWorkTree(dir) {
		return c
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	git := exec.CommandContext(ctx, "git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")
	git.Dir, git.WaitDelay = dir, gitTimeout
	status, err := git.Output()
	if err != nil {
		return c
	}
	for line := range strings.Lines(string(status)) {
		if commit, ok := strings.CutPrefix(line, "# branch.oid "); ok && !strings.HasPrefix(commit, "(initial)") {
			c.Commit = strings.TrimSpace(commit)
		}
		c.Modified = c.Modified || c.Commit != "" && !strings.HasPrefix(line, "#")
	}
	return c
}

// inWorkTree spares the start of git where it would find nothing.
func inWorkTree(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil || dir == "/" {
			return err == nil
		}
	}
	return false
}
