package launcher

import (
	"errors"
	"fmt"
	"os/user"
	"strconv"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// noGroup is the group of a hold's supervisor, which touches no file.
const noGroup = 65534

func (k *Launcher) claim(e effect.Claim) {
	if !e.Lease.Reserved {
		k.lockAndAsk(e)
		return
	}
	go func() { // the look-up may cross the network
		if account, err := user.Lookup(e.Lease.User.Name); err == nil {
			e.Lease.User.UID, _ = strconv.Atoi(account.Uid)
		}
		k.work.Put(func() { k.lockAndAsk(e) })
	}()
}

func (k *Launcher) lockAndAsk(e effect.Claim) {
	l := k.add(e.Lease)
	switch err := k.lock(l, e.From); {
	case err != nil:
		k.prepare(l, e, fmt.Errorf("%s: %w", text.GPUs(l.GPUs), err))
	case k.AskGuards == nil || len(l.GPUs) == 0:
		k.prepare(l, e, nil)
	default:
		go func() {
			err := k.AskGuards(l.ctx, e.Lease)
			k.work.Put(func() { k.prepare(l, e, err) })
		}()
	}
}

// prepare readies a supervisor for a draft, unless a lock or a guard has refused it.
func (k *Launcher) prepare(l *lease, e effect.Claim, refused error) {
	outcome := core.Prepared{Lease: l.ID, UID: l.User.UID, Refused: refused, Raced: errors.Is(refused, guard.ErrHeld)}
	switch a := e.Account; {
	case refused != nil:
	case e.Submission != 0:
		outcome.Failed = k.prepareJob(l, l.Job, e.Submission)
	case a != nil:
		l.account = &runner.Account{UID: a.UID, GID: a.GID, Groups: a.Groups}
	default:
		l.account = k.holdAccount(l)
	}
	if refused == nil && outcome.Failed == nil {
		outcome.Supervisor, outcome.Failed = k.readySupervisor(l)
	}
	if l.ready == nil {
		k.release(l)
	}
	k.Post(outcome)
}

// holdAccount allows for a reservation whose user has no account here.
func (k *Launcher) holdAccount(l *lease) *runner.Account {
	return k.Account(model.User{UID: max(l.User.UID, 0)}, &model.JobEnvironment{GID: noGroup})
}

func (k *Launcher) readySupervisor(l *lease) (_ model.Process, err error) {
	l.dismiss()
	if l.ready, err = k.pool.Take(l.account); err != nil {
		return model.Process{}, err
	}
	return model.Process(l.ready.ID), nil
}
