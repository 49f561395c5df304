package actions

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/rules"
)

const reapTable = effect.Table[model.Reap]("reaps") // by reapKey

func reapKey(rule, subject string) string { return rule + "\x00" + subject }

func (r *Rules) planReaps(f *firing, a *config.Reap) {
	for _, subject := range f.Subjects {
		r.saveReap(&model.Reap{
			Rule: f.Event.Rule, Revision: f.rule.Revision, Subject: subject.Key, Event: f.Event.ID, User: subject.User,
			Kill: a.Kill, After: a.After, Warnings: slices.Clone(f.warnings[subject.Key]),
		})
	}
}

// saveReap starts the count once no warning is on its way.
func (r *Rules) saveReap(reap *model.Reap) {
	if len(reap.Warnings) == 0 {
		reap.Due = r.out.Now().Add(reap.After)
	}
	r.addReap(reap)
	reapTable.Put(r.out, reapKey(reap.Rule, reap.Subject), *reap)
}

func (r *Rules) addReap(reap *model.Reap) {
	r.reaps[reapKey(reap.Rule, reap.Subject)], r.nextReap = reap, effect.Earliest(r.nextReap, reap.Due)
}

func (r *Rules) dropReap(key string) {
	delete(r.reaps, key)
	reapTable.Delete(r.out, key)
}

// tickReaps reports whether one has come due.
func (r *Rules) tickReaps() bool {
	if !r.out.Due(r.nextReap) {
		return false
	}
	r.nextReap = time.Time{}
	for _, reap := range r.reaps {
		if !r.out.Due(reap.Due) {
			r.nextReap = effect.Earliest(r.nextReap, reap.Due)
		}
	}
	return true
}

// Warned takes the news that a message has arrived, or never will.
func (r *Rules) Warned(message string, arrived bool) {
	for _, key := range slices.Sorted(maps.Keys(r.reaps)) {
		reap := r.reaps[key]
		switch i := slices.Index(reap.Warnings, message); {
		case i >= 0 && arrived:
			reap.Warnings = slices.Delete(reap.Warnings, i, i+1)
			r.saveReap(reap)
		case i >= 0:
			r.dropReap(key)
			r.out.Logf("rule %s: its reap is called off, because the warning did not arrive", reap.Rule)
		}
	}
}

func (r *Rules) callOffReaps(c rules.Change) {
	for _, subject := range c.Subjects {
		if key := reapKey(c.Event.Rule, subject.Key); r.reaps[key] != nil {
			r.dropReap(key)
		}
	}
}

// A Reap is one whose time has come, and whose subject surely still matches.
type Reap struct {
	rules.Match
	Rule          string
	Kill, OfLease bool
}

// Reap passes those that are due to carryOut, which reports whether it is done with one.
// Those who were warned are then told what came of it.
func (r *Rules) Reap(carryOut func(Reap) (Outcome, bool)) {
	var followUps []followUp
	for _, key := range slices.Sorted(maps.Keys(r.reaps)) {
		reap := r.reaps[key]
		rule := r.byName[reap.Rule]
		if rule == nil || rule.Revision != reap.Revision {
			r.dropReap(key)
			continue
		}
		if !r.out.Due(reap.Due) {
			continue
		}
		if reap.Kept {
			r.engine.Rearm(reap.Rule, reap.Subject)
			r.dropReap(key)
			r.mustSave = true
			continue
		}
		for _, subject := range r.engine.Firing(reap.Rule) {
			if subject.Key != reap.Subject {
				continue
			}
			due := Reap{subject, reap.Rule, reap.Kill, rule.Each == rules.Lease}
			if outcome, done := carryOut(due); done {
				r.dropReap(key)
				followUps = addFollowUp(followUps, due, outcome)
			}
		}
	}
	for _, f := range followUps {
		r.followUp(f)
	}
}
