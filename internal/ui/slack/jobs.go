package slack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/ui/fold"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

// maxJobs is how many are asked of each host.
const maxJobs = 2000

func (s *session) queue(ctx context.Context, _ []string) (answer, error) {
	hosts, err := s.hosts(ctx)
	running, waiting, notes := part{title: "Running"}, part{title: "Waiting"}, part{}
	api.Queue.CallEach(ctx, s.visitor, hosts, model.QueueRequest{Limit: maxJobs}, func(h model.Host, jobs []model.JobView, err error) {
		if err != nil {
			notes.lines = append(notes.lines, fmt.Sprintf("The jobs of %s are missing: %v.", h.Name, err))
		} else if len(jobs) >= maxJobs {
			notes.lines = append(notes.lines, h.Name+" has more jobs than are listed here.")
		}
		// A guest is in its owner's list.
		for row := range fold.Sweeps(slices.DeleteFunc(jobs, func(j model.JobView) bool { return j.GuestOf != "" })) {
			list := &waiting
			if row.Lead().State == model.Running {
				list = &running
			}
			list.lines = append(list.lines, s.jobLine(row, len(hosts) > 1))
		}
	})
	if len(running.lines)+len(waiting.lines)+len(notes.lines) == 0 {
		return say("No job runs or waits."), err
	}
	return answer{notes, running, waiting}, err
}

func (s *session) jobLine(row fold.Row, inFleet bool) string {
	j := row.Lead()
	ref := model.JobRange{From: row[0].ID, To: row[len(row)-1].ID}
	if inFleet {
		ref.Host = j.Owner
	}
	var facts []string
	switch {
	case len(row) > 1:
		for _, g := range row.Groups() {
			facts = append(facts, g.Tally())
		}
	case j.State == model.Running && j.Started != nil:
		facts = []string{text.GPUs(j.GPUs) + " on " + j.Host, units.FormatDuration(s.now.Sub(*j.Started).Round(time.Second)) + " so far"}
	default:
		facts = []string{string(j.State), "needs " + text.Count(j.GPUCount, "GPU")}
	}
	return fmt.Sprintf("%s %s (%s): %s", refOf(ref), row.Name(), j.User, strings.Join(facts, ", "))
}

// refOf writes jobs as the commands take them.
func refOf(r model.JobRange) string {
	ref := strings.TrimPrefix(fmt.Sprintf("%s:%d", r.Host, r.From), ":")
	if r.To > r.From {
		ref += fmt.Sprintf("-%d", r.To)
	}
	return ref
}

// findJobs reads a reference. In a fleet each host numbers its own jobs, and the member
// cannot know which one answers, so a bare number must fit the job of just one host.
// Unless user is empty, the jobs of others do not count.
func (s *session) findJobs(ctx context.Context, word, user string) (model.JobRange, error) {
	refs, err := sweep.ParseJobs([]string{word})
	if err != nil || len(refs) != 1 {
		return model.JobRange{}, fmt.Errorf("%q is not a job; write 7, 3-9 or HOST:7, as in /gpu queue", word)
	}
	ref := refs[0]
	if ref.Host != "" {
		return ref, nil
	}
	hosts, err := s.hosts(ctx)
	if hosts = model.Machines(hosts); len(hosts) < 2 {
		return ref, err
	}
	var choices []string
	api.WhyJob.CallEach(ctx, s.visitor, hosts, ref.From, func(h model.Host, standing model.JobStanding, err error) {
		j := standing.Job
		if fits := err == nil && j.GuestOf == "" && cmp.Or(user, j.User) == j.User; fits || err != nil && !model.Refused.Is(err) {
			ref.Host = h.Name
			choices = append(choices, refOf(ref))
		}
	})
	switch {
	case len(choices) > 1:
		return ref, fmt.Errorf("several hosts may have a job %s; write %s", word, strings.Join(choices, " or "))
	case len(choices) == 0 && user != "":
		return ref, fmt.Errorf("you have no job %s on any host; see /gpu queue", word)
	case len(choices) == 0:
		return ref, fmt.Errorf("there is no job %s on any host; see /gpu queue", word)
	}
	return ref, nil
}

func (s *session) why(ctx context.Context, args []string) (answer, error) {
	ref, err := s.findJobs(ctx, args[0], "")
	if err != nil {
		return nil, err
	}
	standing, err := api.WhyJob.Call(ctx, s.visitor.On(ref.Host), ref.From)
	if err != nil {
		return nil, err
	}
	var b strings.Builder
	err = terminal.Standing(&b, standing)
	return say("%s", strings.TrimSpace(b.String())), err
}

func (s *session) cancel(ctx context.Context, args []string) (answer, error) {
	return s.control(ctx, api.Cancel, args[0], "You have cancelled %s.")
}

func (s *session) retry(ctx context.Context, args []string) (answer, error) {
	return s.control(ctx, api.Retry, args[0], "You have queued %s again.")
}

func (s *session) control(ctx context.Context, route api.Route[model.JobsRequest, []int64], word, done string) (answer, error) {
	me, err := s.account()
	if err != nil {
		return nil, err
	}
	ref, err := s.findJobs(ctx, word, me.name)
	if err != nil {
		return nil, err
	}
	ids, err := route.Call(ctx, me.On(ref.Host), model.JobsRequest{Jobs: []model.JobRange{{From: ref.From, To: ref.To}}})
	return say(done, nameJobs(ref.Host, ids)), err
}

func nameJobs(host string, ids []int64) string {
	if len(ids) == 1 {
		return "job " + refOf(model.JobRange{Host: host, From: ids[0]})
	}
	return text.Count(len(ids), "job")
}
