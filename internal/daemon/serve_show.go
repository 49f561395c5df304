package daemon

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text/logtail"
)

// inspectTimeout keeps a disk that hangs, or a host that is gone, from holding up a list.
const inspectTimeout = 3 * time.Second

func (w *Watcher) show(ctx context.Context, c model.Caller, id int64) (model.JobDetails, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return model.JobDetails{}, err
	}
	var own *jobs.Job
	d, err := read(ctx, w, c, func(s *core.State) (d model.JobDetails, err error) {
		d, own, err = s.Show(c, id)
		return d, err
	})
	if w.expectStart(ctx, &d.JobView); err != nil || own == nil {
		return d, err
	}
	env, err := w.environment(own.Submission)
	if err != nil {
		return d, err
	}
	d.Folder, d.Git = string(env.Dir), env.Checkout
	if own.Of.Offer == nil || own.Output != "" {
		d.Log = w.launcher.Folder(own.ID).LogPath(string(own.Output))
	}
	var attempts []attempt
	for _, a := range own.Attempts() {
		attempts = append(attempts, attempt{a, own})
	}
	for i, findings := range w.inspectAll(ctx, attempts) {
		if d.Attempts[i].Findings = findings; d.Started != nil {
			d.Findings = findings
		}
	}
	return d, nil
}

func (w *Watcher) inspect(ctx context.Context, c model.Caller, ids []int64) (map[int64]model.Findings, error) {
	if len(ids) > api.MaxInspected {
		return nil, model.Invalid.Errorf("at most %d logs are read at once", api.MaxInspected)
	}
	own, err := read(ctx, w, c, func(s *core.State) ([]jobs.Job, error) { return s.OwnJobs(c, ids), nil })
	attempts, byID := latestAttempts(own), map[int64]model.Findings{}
	for i, findings := range w.inspectAll(ctx, attempts) {
		byID[attempts[i].job.ID] = findings
	}
	return byID, err
}

type attempt struct {
	model.Attempt
	job *jobs.Job
}

// latestAttempts leaves out the jobs that wait.
func latestAttempts(of []jobs.Job) (attempts []attempt) {
	for i := range of {
		if j := &of[i]; !j.Started.IsZero() {
			attempts = append(attempts, attempt{model.Attempt{Progress: j.Progress, Away: j.Away}, j})
		}
	}
	return attempts
}

// inspectAll returns the findings in the order of the attempts. It asks each other host,
// and reads each user's logs, side by side.
func (w *Watcher) inspectAll(ctx context.Context, attempts []attempt) []model.Findings {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	all, byHost, byUser := make([]model.Findings, len(attempts)), map[string][]int{}, map[int][]int{}
	for i, a := range attempts {
		if a.Away != nil {
			all[i].LogError, byHost[a.Away.Watcher] = a.Away.Host+" does not answer", append(byHost[a.Away.Watcher], i)
		} else {
			all[i].LogError, byUser[a.job.Of.User.UID] = "its disk does not answer", append(byUser[a.job.Of.User.UID], i)
		}
	}
	type answer struct {
		index    int
		findings model.Findings
	}
	answers := make(chan answer, len(attempts))
	for _, indices := range byHost {
		go func() {
			var tokens []string
			for _, i := range indices {
				tokens = append(tokens, attempts[i].Away.Token)
			}
			found, err := askHost(ctx, w.fleet, inspectMethod, *attempts[indices[0]].Away, tokens)
			for n, i := range indices {
				findings := found[tokens[n]]
				if err != nil {
					findings.LogError = err.Error()
				}
				answers <- answer{i, findings}
			}
		}()
	}
	for uid, indices := range byUser {
		go w.asOnlyReader(ctx, uid, func() {
			accounts := map[int64]*runner.Account{}
			for n := 0; n < len(indices) && ctx.Err() == nil; n++ {
				answers <- answer{indices[n], w.inspectHere(attempts[indices[n]], accounts)}
			}
		})
	}
	for range attempts {
		select {
		case a := <-answers:
			all[a.index] = a.findings
		case <-ctx.Done():
			return all
		}
	}
	return all
}

// asOnlyReader calls read once no other call reads this user's logs, unless ctx ends
// first. So a disk that hangs ties up one thread, however often it is asked.
func (w *Watcher) asOnlyReader(ctx context.Context, uid int, read func()) {
	stored, _ := w.logReaders.LoadOrStore(uid, make(chan struct{}, 1))
	busy := stored.(chan struct{})
	select {
	case busy <- struct{}{}:
		read()
		<-busy
	case <-ctx.Done():
	}
}

// inspectHere reads as the job's user. accounts remembers who that is, by submission.
func (w *Watcher) inspectHere(a attempt, accounts map[int64]*runner.Account) model.Findings {
	j, folder := a.job, w.launcher.Folder(a.job.ID)
	account, known := accounts[j.Submission]
	if !known {
		env, err := w.environment(j.Submission)
		if err != nil {
			return model.Findings{LogError: err.Error()}
		}
		account = w.launcher.Account(j.Of.User, &env)
		accounts[j.Submission] = account
	}
	tail, scriptChanged, err := folder.ReadAttempt(account, string(j.Output), a.Attempt.Attempt)
	findings := model.Findings{ScriptChanged: scriptChanged, Log: folder.LogPath(string(j.Output))}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		findings.LogError = err.Error()
	}
	lines := slices.DeleteFunc(logtail.Lines(tail), func(line string) bool { return strings.HasPrefix(line, "gpuwatch: ") })
	switch a.State {
	case model.Failed:
		findings.Cause = a.Explain(lines)
	case model.Succeeded:
	default:
		findings.Progress = logtail.Last(lines)
	}
	return findings
}
