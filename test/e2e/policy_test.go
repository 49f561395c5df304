package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestLimitsOfAUnixGroupAndTheDefaultTime(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 4)
	group, err := user.LookupGroupId(strconv.Itoa(os.Getegid()))
	if err != nil {
		t.Fatal(err)
	}
	h.Configure(`queue: {max_time: 3d, default_time: 1d, gpu_order: [3, 2, 9]}
users: {no-such-user: {max_gpus: 8, until: 2027-01-29}}
groups: {ours: {unix_group: %s, max_gpus: 3}, theirs: {unix_group: no-such-group, max_gpus: 1}}`, group.Name)
	checked := h.Try("check")
	wantWords(t, checked.Stderr, `no user "no-such-user"`, `no group "no-such-group"`, "GPU 9")
	wantWords(t, checked.Stdout, "is valid")
	h.Watch()
	h.Refused(1, "groups.ours.max_gpus is 3", "submit", "--gpus", "4", "--", "true")
	h.Refused(1, "queue.max_time is 3d", "acquire", "--ttl", "365d")
	for _, args := range [][]string{{"submit", "--", "sleep", "3600"}, {"acquire", "--pid", strconv.Itoa(os.Getpid())}, {"run", "--", "true"}} {
		wantWords(t, h.Try(args...).Stderr, "the time limit is 1d")
		h.AwaitJob("1", "running")
	}
	if leases := h.Leases(); !slices.Equal(leases[0].GPUs, []int{3}) || leases[0].Expires == nil || leases[1].Expires == nil {
		t.Errorf("want GPU 3 first, and an end to each lease: %+v", leases)
	}

	h.Configure("groups: {renamed: {unix_group: %s, max_gpus: 1}}", group.Name)
	h.AwaitEvent(event.ConfigReloaded, "")
	h.AwaitReason(h.Submit("--", "true"), "groups.renamed.max_gpus is 1")
	h.AwaitJob("1", "running")
}

func TestEventsAreFilteredOverAFleet(t *testing.T) {
	t.Parallel()
	f, me := newFleetLab(t, redisserver.Start(t).URL(), ""), proc.UserName(os.Geteuid())
	first, second := f.join(1), f.join(1)
	for _, h := range f.hosts {
		h.AwaitJob(h.Submit("--", "true"), "succeeded")
	}
	second.AwaitJob(second.Submit("--", "sleep", "3600"), "running")
	first.Run("cancel", "gpu02:2")
	second.AwaitJob("2", "cancelled")

	for flags, want := range map[string]string{
		"--type job.succeeded":                        "gpu01:1 job.succeeded ",
		"--type job.succeeded --fleet --since 1h":     "gpu01:1 job.succeeded ,gpu02:1 job.succeeded ",
		"--job gpu02:2 --user " + me:                  "gpu02:2 job.queued ME,gpu02:2 job.running ,gpu02:2 job.cancelled ME",
		"--type job --fleet --user someone-else":      "",
		"--fleet --since 2020-01-01 --until 1h":       "",
		"--job 1 --type job.queued --since yesterday": "gpu01:1 job.queued ME",
	} {
		var got []string
		for line := range strings.Lines(first.Run(append([]string{"events", "--json"}, strings.Fields(flags)...)...)) {
			var e event.Event
			if err := json.Unmarshal([]byte(line), &e); err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprintf("%s:%d %s %s", e.Host, e.Job, e.Type, e.By))
		}
		if want = strings.ReplaceAll(want, "ME", me); strings.Join(got, ",") != want {
			t.Errorf("events %s\n got %q\nwant %q", flags, got, want)
		}
	}
	wantWords(t, first.Run("events", "--fleet", "--type", "job.cancelled"), " "+me+" ", "gpu02: ")
	first.Refused(2, `did you mean "job.failed"`, "events", "--type", "job.faild")
	first.Refused(2, "is not a time", "events", "--since", "soon")
	first.Refused(2, "later than --since", "events", "--since", "1h", "--until", "2h")
}

func TestAReportOfTheFleetIsMailedWithItsPage(t *testing.T) {
	t.Parallel()
	mail := mailserver.Start(t, mailserver.Options{})
	f := newFleetLab(t, redisserver.Start(t).URL(), "sampler: {interval: 100ms}\nhistory: {every: 100ms}\n")
	first, second := f.join(1), f.join(1)
	second.Outsider(0)
	me := proc.UserName(os.Geteuid())
	fleetAwaitOutput(second, "report", me)

	f.config += mailNotifier(mail) + "\nrules: [{name: weekly, each: host, when: hour >= 0, do: [{report: {via: mail, fleet: true}}]}]"
	f.configure(first, "gpu01", f.keyFile)
	m := mail.Wait(1)[0]
	wantWords(t, m.Subject, "GPU usage in the last 7d")
	wantWords(t, m.Text, "HELD h", me)
	if len(m.Attachments) != 1 {
		t.Fatalf("got %d attachments", len(m.Attachments))
	}
	for name, page := range m.Attachments {
		wantWords(t, name, ".html")
		wantWords(t, page, "<html", "gpu01", "gpu02")
	}
}
