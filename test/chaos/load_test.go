package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// An order is one submit, run or acquire.
type order struct {
	id, site, uid int
	gpus          int
	seconds       string
	code, retries int
	occupies      bool
	// mails is set if its end is to be mailed, and holds if it is no queued job.
	mails, holds bool
	// accepted has the ids that submit printed.
	accepted []int
}

const (
	nameFormat   = "order-%d-x"
	secretPrefix = "hush-"
)

func (o *order) name() string   { return fmt.Sprintf(nameFormat, o.id) }
func (o *order) secret() string { return secretPrefix + strconv.Itoa(o.id) }

// load keeps a few jobs waiting at the site, and cancels or retries some.
func (s *site) load(ctx context.Context, rng *rand.Rand) {
	const backlog = 8
	var failing []int
	next := shuffled(rng, []func(*order){
		func(o *order) { s.submit(o) },
		func(o *order) { o.mails = true; s.submit(o) },
		func(o *order) { o.mails, o.code = true, 7; s.submit(o) },
		func(o *order) { o.code, o.retries = 3, 2; s.submit(o) },
		func(o *order) { o.retries = 1; s.submit(o) },
		func(o *order) { s.submit(o, "--array", "1-8") },
		func(o *order) { s.submit(o, "--array", "1-5", "--max-running", "2") },
		func(o *order) { s.hold(o, `exec "$GPUWATCH" run --gpus $0 --timeout 3s -- "$@"`) },
		func(o *order) {
			s.hold(o, `CUDA_VISIBLE_DEVICES=$("$GPUWATCH" acquire --gpus $0 --timeout 3s) && export CUDA_VISIBLE_DEVICES && exec "$@"`)
		},
		func(o *order) { s.submit(o); s.cancel("running") },
		func(o *order) { s.submit(o); s.cancel("queued") },
		func(o *order) {
			for _, job := range failing {
				s.changeJob(retried, job)
			}
			o.code = 5
			s.submit(o)
			failing = o.accepted
		},
	})
	for ctx.Err() == nil {
		if jobs, ok := s.queue(); !ok || s.resume(jobs) >= backlog {
			pause(ctx, 100*time.Millisecond)
			continue
		}
		next()(&order{
			uid: pick(rng, users()...), gpus: pick(rng, 1, 1, 1, 1, 2), occupies: rng.IntN(2) == 0,
			seconds: pick(rng, "0", "0", "0.01", "0.05", "0.1", "0.5"),
		})
	}
}

func users() []int {
	if os.Geteuid() == 0 {
		return []int{0, 60001, 60002}
	}
	return []int{os.Geteuid()}
}

// resume undoes the pausing of sweeps, and returns the length of the queue.
func (s *site) resume(jobs []lab.Job) int {
	for _, j := range jobs {
		if j.State == "paused" {
			s.client.Try("resume", id(j))
		}
	}
	return len(jobs)
}

// place numbers and records an order, and returns who gives it and its command.
func (s *site) place(o *order) (*lab.Host, []string) {
	w := s.world
	w.mu.Lock()
	o.id, o.site = len(w.orders), s.index
	w.orders = append(w.orders, o)
	w.mu.Unlock()
	w.record.add(entry{What: ordered, Site: s.index, Order: o.id})

	user := s.client
	if o.uid != os.Geteuid() {
		user = *user.As(uint32(o.uid), uint32(o.uid))
	}
	user.Env = append(slices.Clone(user.Env), "GPUWATCH="+lab.Binary(), "SUBMITTER_SECRET="+o.secret())
	return &user, []string{s.Path("job"), strconv.Itoa(o.id), o.seconds, strconv.Itoa(o.code), strconv.FormatBool(o.occupies)}
}

func (s *site) submit(o *order, flags ...string) {
	user, command := s.place(o)
	if !slices.Contains(flags, "--gpu-ids") {
		flags = append(flags, "--gpus", strconv.Itoa(o.gpus))
	}
	if o.mails {
		flags = append(flags, "--notify", "mail")
	}
	r := user.Try(slices.Concat([]string{"submit", "--name", o.name(), "--retries", strconv.Itoa(o.retries)}, flags, []string{"--"}, command)...)
	for word := range strings.FieldsSeq(r.Stdout) {
		job, _ := strconv.Atoi(word)
		o.accepted = append(o.accepted, job)
	}
}

// hold runs the job through a shell command that gets its GPUs, whose number is $0.
func (s *site) hold(o *order, script string) {
	o.holds = true
	user, command := s.place(o)
	p := user.Start(user.Program("sh", append([]string{"-c", script, strconv.Itoa(o.gpus)}, command...)...))
	s.world.holders.Go(func() {
		// 1 is no GPU in time; 2 and 3 are no watcher, and no config to start one with.
		if r := p.Wait(); r.Code > 3 {
			s.T.Errorf("%s: %+v", script, r)
		}
	})
}

// cancel cancels the first job that is in this state.
func (s *site) cancel(state string) {
	jobs, _ := s.queue()
	// The queue also lists run commands, which must be left alone.
	submitted := func(j lab.Job) bool { return j.State == state && strings.HasPrefix(j.Name, "order-") }
	if i := slices.IndexFunc(jobs, submitted); i >= 0 {
		s.changeJob(cancelled, jobs[i].ID)
	}
}

// changeJob runs the command that has the name of the action.
func (s *site) changeJob(what kind, job int) {
	s.world.record.add(entry{What: what, Site: s.index, Job: job})
	if s.client.Try(string(what), strconv.Itoa(job)).Code == 0 {
		s.world.count("load: " + string(what))
	} else if what == cancelled {
		s.world.record.add(entry{What: unconfirmed, Site: s.index, Job: job})
	}
}
