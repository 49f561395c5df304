package record

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A logFile is a file of lines that is kept within a length. It is opened for
// each line, so that it may be rotated or removed meanwhile.
type logFile struct {
	path        string
	limit, keep int
	lines       int // counted only if there is a limit
}

func openLog(path string, limit, keep int) (*logFile, error) {
	l := &logFile{path: path, limit: limit, keep: keep}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name a file, such as %s", path, filepath.Join(path, "gpus.jsonl"))
	case limit > 0 && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a plain file, and cannot be cut; leave out --max-records", path)
	case limit > 0:
		l.lines, err = countLines(path)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the log: %w", err)
	}
	return l, nil
}

func (l *logFile) append(line []byte) error {
	if err := l.write(line); err != nil {
		return fmt.Errorf("writing the log: %w", err)
	}
	if l.lines++; l.limit > 0 && l.lines > l.limit {
		if err := l.cut(); err != nil {
			return fmt.Errorf("cutting %s to its last %d lines: %w", l.path, l.keep, err)
		}
	}
	return nil
}

func (l *logFile) write(line []byte) error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o777); err != nil {
		return err
	}
	if endsMidLine(l.path) {
		line = append([]byte{'\n'}, line...)
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

// endsMidLine reports whether a file stops in the middle of a line, as after a crash.
func endsMidLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

// cut counts again, since someone else may have changed the file.
func (l *logFile) cut() error {
	path, err := filepath.EvalSymlinks(l.path)
	if err != nil {
		return err
	}
	if l.lines, err = countLines(path); err != nil || l.lines <= l.limit {
		return err
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	tail := bufio.NewReader(old)
	if _, err := skipLines(tail, l.lines-l.keep); err != nil {
		return err
	}
	if err := replace(old, tail); err != nil {
		return err
	}
	l.lines = l.keep
	return nil
}

// replace atomically gives a file new content, and keeps its mode and, if it may, its owner.
func replace(old *os.File, content io.Reader) error {
	info, err := old.Stat()
	if err != nil {
		return err
	}
	fresh, err := os.CreateTemp(filepath.Dir(old.Name()), ".gpuwatch-cut-")
	if err != nil {
		return err
	}
	defer os.Remove(fresh.Name())
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = fresh.Chown(int(owner.Uid), int(owner.Gid))
	}
	_, err = io.Copy(fresh, content)
	if err := errors.Join(err, fresh.Chmod(info.Mode().Perm()), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	return os.Rename(fresh.Name(), old.Name())
}

func countLines(path string) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return skipLines(bufio.NewReader(file), -1)
}

// skipLines reads past n lines of any length, or past all if n is negative,
// and returns how many that was. A last line without an end counts.
func skipLines(r *bufio.Reader, n int) (skipped int, err error) {
	for begun := false; skipped != n; {
		part, err := r.ReadSlice('\n')
		begun = begun || len(part) > 0
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && !errors.Is(err, io.EOF):
			return skipped, err
		case !begun:
			return skipped, nil
		default:
			skipped, begun = skipped+1, false
		}
	}
	return skipped, nil
}
