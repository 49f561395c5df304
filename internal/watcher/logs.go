package watcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// longestChunk bounds what one call reads, and so what crosses Redis at once.
const longestChunk = 256 << 10

// A LogRequest asks for a job's output from an offset on.
type LogRequest struct {
	// Job is zero for the caller's latest.
	Job int64 `json:"job"`
	// Place is that of the chunk before. If the job has moved, the offset starts over.
	Place  string `json:"place"`
	Offset int64  `json:"offset"`
}

// A LogChunk is the next part of a job's output.
type LogChunk struct {
	Data []byte `json:"data"`
	// Next is the request for what follows.
	Next  LogRequest  `json:"next"`
	State model.State `json:"state"`
	// Reason says how the job ended.
	Reason string `json:"reason"`
	// Over was true before the data was read, so an empty chunk is the end.
	Over bool `json:"over"`
}

// A logSource is where a job's output is.
type logSource struct {
	chunk   LogChunk
	away    *model.Assignment
	folder  runner.Folder
	account *runner.Account
	output  string
}

// Log reads a job's output, as the job's user.
func (w *Watcher) Log(ctx context.Context, c Caller, r LogRequest) (LogChunk, error) {
	source, err := read(ctx, w, c, func() (logSource, error) {
		j := w.jobs.byID[r.Job]
		if r.Job == 0 {
			j = w.latestJob(c)
			if j == nil {
				return logSource{}, refusef("you have no job yet; `gpuwatch submit -- CMD` queues one")
			}
		}
		if j == nil {
			return logSource{}, w.noSuchJob(r.Job)
		}
		if err := w.permit(c, own(j.batch.User, fmt.Sprintf("read the log of job %d", j.ID))); err != nil {
			return logSource{}, err
		}
		return w.logSource(j)
	})
	if err != nil {
		return LogChunk{}, err
	}
	chunk := source.chunk
	if chunk.Next.Place == r.Place || source.output != "" {
		chunk.Next.Offset = r.Offset
	}
	if source.away != nil {
		chunk.Data, err = w.fleet.readLog(ctx, *source.away, chunk.Next.Offset)
	} else {
		chunk.Data, err = source.read(chunk.Next.Offset)
	}
	chunk.Next.Offset += int64(len(chunk.Data))
	return chunk, err
}

func (w *Watcher) latestJob(c Caller) (latest *job) {
	for _, j := range w.jobs.byID {
		if j.batch.User.UID == c.UID && j.batch.Origin == nil && (latest == nil || j.ID > latest.ID) {
			latest = j
		}
	}
	return latest
}

func (w *Watcher) logSource(j *job) (logSource, error) {
	setting, err := settingTable.Get(w.db, number(j.Submission))
	source := logSource{
		chunk: LogChunk{Next: LogRequest{Job: j.ID}, State: j.State, Reason: j.Reason, Over: j.over()},
		away:  j.Away, folder: w.folder(j), output: string(j.Output),
		account: w.account(j.batch.User.UID, setting.GID, setting.Groups),
	}
	if j.Away != nil {
		source.chunk.Next.Place = j.Away.Token
	}
	return source, err
}

// read runs off the loop. A log that does not exist yet is empty.
func (s logSource) read(offset int64) ([]byte, error) {
	log, err := s.folder.OpenLog(s.account, s.output)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, refusef("cannot read the log: %v", err)
	}
	defer log.Close()
	return io.ReadAll(io.NewSectionReader(log, max(offset, 0), longestChunk))
}
