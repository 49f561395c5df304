package bidding

import (
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Guests follows other watchers' attempts, which run here as jobs of this one.
type Guests struct {
	out     *effect.Buffer
	book    *jobs.Book
	byToken map[string]int64
	// unreported holds those that are over while their owner may not know, and
	// whether a report is on its way.
	unreported map[string]bool
}

// NewGuests returns one that knows of none until Update.
func NewGuests(out *effect.Buffer, book *jobs.Book) *Guests {
	return &Guests{out, book, map[string]int64{}, map[string]bool{}}
}

// Update takes a job that is new or has changed.
func (g *Guests) Update(j *jobs.Job) {
	if origin := j.Of.Origin; origin != nil {
		g.byToken[origin.Token] = j.ID
		if j.Over && !origin.Reported && !g.unreported[origin.Token] {
			g.report(j)
		}
	}
}

// Forget drops the tokens of jobs that have been pruned.
func (g *Guests) Forget() {
	maps.DeleteFunc(g.byToken, func(_ string, id int64) bool { _, kept := g.book.Get(id); return !kept })
}

// Get returns an owner's attempt, if it is here.
func (g *Guests) Get(owner, token string) (jobs.Job, bool) {
	j, ok := g.book.Get(g.byToken[token])
	return j, ok && j.Of.Origin.Watcher == owner
}

// ReportAgain repeats the reports that have failed.
func (g *Guests) ReportAgain() {
	for _, token := range slices.Sorted(maps.Keys(g.unreported)) {
		if j, _ := g.book.Get(g.byToken[token]); !g.unreported[token] {
			g.report(&j)
		}
	}
}

func (g *Guests) report(j *jobs.Job) {
	g.unreported[j.Of.Origin.Token] = true
	g.out.AfterCommit(effect.Report{Owner: j.Of.Origin.Watcher, Report: ReportOn(j)})
}

// Answered takes the outcome of a report.
func (g *Guests) Answered(token string, err error) {
	g.unreported[token] = false
	if err == nil {
		delete(g.unreported, token)
		g.book.MarkReported(g.byToken[token])
	}
}

// ReportOn tells how a guest stands.
func ReportOn(j *jobs.Job) model.Report {
	r := model.Report{Job: j.Of.Origin.Job, Token: j.Of.Origin.Token, Stage: model.Taken}
	if j.Over {
		r.Stage, r.Progress, r.Tail = model.Over, j.Progress, j.Tail
	}
	return r
}
