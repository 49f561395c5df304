package notify_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
)

func TestCompose(t *testing.T) {
	free := freeGPU()
	const layout = "Mon 2 Jan 15:04 MST"
	for _, c := range []struct {
		event event.Event
		want  []string
	}{
		{free, []string{
			"gpu01: GPU 1 is free",
			"GPU 1: H100, 79 GiB free of 80 GiB, 3% busy, 35 °C",
			"",
			free.Time.Local().Format(layout),
			"Rule: gpu-free",
		}},
		{event.Event{Type: event.JobSucceeded, Host: "gpu01", Time: free.Time, Message: "job 12 succeeded", Job: 12, User: "alice", By: "root"}, []string{
			"gpu01: job 12 succeeded", "", "To read its log: gpuwatch logs 12", "", "User: alice", "Done by: root", free.Time.Local().Format(layout),
		}},
		{event.Event{Type: event.GPUXid, Cards: []event.Card{{Index: 3}}, Processes: []event.Process{
			{PID: 7, GPU: 3, User: "bob", Command: "a\nRule: b", Memory: new(2048.0)}, {PID: 8, GPU: 3},
		}}, []string{
			"gpu.xid", `a\nRule: b (PID 7, bob) has 2 GiB on GPU 3`, "A process (PID 8) is on GPU 3",
		}},
	} {
		m := notify.Compose(c.event)
		if diff := cmp.Diff(c.want, strings.Split(m.Text, "\n")); diff != "" || m.Subject != c.want[0] {
			t.Errorf("subject %q, text %s", m.Subject, diff)
		}
	}
}

func TestComposeStaysShort(t *testing.T) {
	e := event.Event{Message: strings.Repeat("longer ", 100)}
	for pid := range 500 {
		e.Processes = append(e.Processes, event.Process{PID: pid})
	}
	m := notify.Compose(e)
	if characters(m.Subject) > 100 || !strings.HasSuffix(m.Subject, " longer…") || !strings.HasSuffix(m.Text, "\nand 484 more") {
		t.Errorf("got %+v", m)
	}
}
