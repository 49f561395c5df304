package daemon

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// maxChunk bounds what one call reads, and so what crosses Redis at once.
const maxChunk = 256 << 10

func (w *Watcher) log(ctx context.Context, c model.Caller, r api.LogRequest) (api.LogChunk, error) {
	j, err := read(ctx, w, c, func(s *core.State) (jobs.Job, error) { return s.OwnJob(c, r.Job) })
	if err != nil {
		return api.LogChunk{}, err
	}
	chunk := api.LogChunk{Next: api.LogRequest{Job: j.ID}, State: j.State, Reason: j.Reason, Over: j.Over}
	if c.UID == j.Of.User.UID { // root must not open a path of another user's choice
		chunk.Output = j.Output
	}
	if j.Away != nil {
		chunk.Next.Place = j.Away.Token
	}
	if chunk.Next.Place == r.Place || j.Output != "" {
		chunk.Next.Offset = r.Offset
	}
	switch {
	case r.Tail != nil && j.Away != nil:
		chunk.Next.Offset, err = askHost(ctx, w.fleet, tailMethod, *j.Away, tailInquiry{j.Away.Token, *r.Tail})
	case r.Tail != nil:
		chunk.Next.Offset, err = w.findTail(&j, *r.Tail)
	}
	if err != nil {
		return chunk, err
	}
	if j.Away != nil {
		chunk.Data, err = askHost(ctx, w.fleet, logMethod, *j.Away, logInquiry{j.Away.Token, chunk.Next.Offset})
	} else {
		chunk.Data, err = w.readLog(&j, chunk.Next.Offset)
	}
	chunk.Next.Offset += int64(len(chunk.Data))
	return chunk, err
}

func (w *Watcher) readLog(j *jobs.Job, offset int64) ([]byte, error) {
	log, err := w.openLog(j)
	if log == nil {
		return nil, err
	}
	defer log.Close()
	return io.ReadAll(io.NewSectionReader(log, max(offset, 0), maxChunk))
}

// findTail returns the offset of a log's last lines.
func (w *Watcher) findTail(j *jobs.Job, lines int) (int64, error) {
	log, err := w.openLog(j)
	if log == nil {
		return 0, err
	}
	defer log.Close()
	return runner.LastLines(log, lines)
}

// openLog acts as the job's user. It returns nil for a log that does not exist yet.
func (w *Watcher) openLog(j *jobs.Job) (*os.File, error) {
	env, err := w.environment(j.Submission)
	if err != nil {
		return nil, err
	}
	log, err := w.launcher.Folder(j.ID).OpenLog(w.launcher.Account(j.Of.User, &env), string(j.Output))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, model.Refused.Errorf("cannot read the log: %v", err)
	}
	return log, nil
}
