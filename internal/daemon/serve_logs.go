package daemon

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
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
	if j.Away != nil {
		chunk.Data, err = w.fleet.readLog(ctx, *j.Away, chunk.Next.Offset)
	} else {
		chunk.Data, err = w.readLog(&j, chunk.Next.Offset)
	}
	chunk.Next.Offset += int64(len(chunk.Data))
	return chunk, err
}

// readLog reads as the job's user. A log that does not exist yet is empty.
func (w *Watcher) readLog(j *jobs.Job, offset int64) ([]byte, error) {
	env, err := w.environment(j.Submission)
	if err != nil {
		return nil, err
	}
	log, err := w.launcher.Folder(j.ID).OpenLog(w.launcher.Account(j.Of.User, &env), string(j.Output))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, model.Refused.Errorf("cannot read the log: %v", err)
	}
	defer log.Close()
	return io.ReadAll(io.NewSectionReader(log, max(offset, 0), maxChunk))
}
