package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// longChunk is a size from which more of the log is likely to follow.
const longChunk = 64 << 10

// A logFile reads a long log from its file, which is many times faster
// than asking the watcher for it.
type logFile struct {
	client   api.Client
	stateDir string // empty until the watcher was asked
}

// copyRest prints what follows a chunk, as far as the file can be read from
// here, and returns the offset that it reached. The watcher gives the remainder.
func (l *logFile) copyRest(ctx context.Context, out io.Writer, chunk api.LogChunk) (offset int64, err error) {
	offset = chunk.Next.Offset
	if len(chunk.Data) < longChunk || l.client.Host != "" || chunk.Next.Place != "" {
		return offset, nil
	}
	file := l.open(ctx, chunk.Next.Job, string(chunk.Output))
	if file == nil {
		return offset, nil
	}
	defer file.Close()
	// In a container, the watcher's path may lead to some other file.
	buf := make([]byte, len(chunk.Data))
	if _, err := file.ReadAt(buf, offset-int64(len(buf))); err != nil || !bytes.Equal(buf, chunk.Data) {
		return offset, nil
	}
	for ctx.Err() == nil {
		n, readErr := file.ReadAt(buf, offset)
		offset += int64(n)
		if _, err := out.Write(buf[:n]); err != nil || readErr != nil {
			return offset, err
		}
	}
	return offset, ctx.Err()
}

// open returns nil if the job has no log that this user can read.
func (l *logFile) open(ctx context.Context, job int64, output string) *os.File {
	if l.stateDir == "" {
		info, err := api.Info.Call(ctx, l.client, api.None{})
		if err != nil {
			return nil
		}
		l.stateDir = info.StateDir
	}
	file, _ := runner.Folder(filepath.Join(paths.Jobs(l.stateDir), strconv.FormatInt(job, 10))).OpenLog(nil, output)
	return file
}
