package api_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func listen(t *testing.T, path string) *net.UnixListener {
	t.Helper()
	listener, err := api.Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func wantFailure(t *testing.T, err error, kind model.Kind, words string) {
	t.Helper()
	if !kind.Is(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want it %s, with %q", err, kind, words)
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("longer than an address ", 6), "socket")
	first := listen(t, path)
	_, err := api.Listen(path)
	wantFailure(t, err, model.Refused, "another watcher")
	_ = first.Close()
	listen(t, path)

	notes := filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(notes, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = api.Listen(notes)
	wantFailure(t, err, model.Unavailable, "GPUWATCH_SOCKET")
}

func TestAClientTellsNoWatcherFromOneThatEnded(t *testing.T) {
	dead, dying := filepath.Join(t.TempDir(), "dead"), filepath.Join(t.TempDir(), "dying")
	_ = listen(t, dead).Close()
	client := api.Client{Sockets: []string{dead, dying}}
	if _, err := api.Info.Call(t.Context(), client, api.None{}); !errors.Is(err, api.ErrNoWatcher) {
		t.Errorf("with none, got %v", err)
	}

	listener := listen(t, dying)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = conn.Close()
		}
	}()
	// Were this ErrNoWatcher, submit would start one and might queue its job twice.
	_, err := api.Submit.Call(t.Context(), client, model.SubmitRequest{})
	wantFailure(t, err, model.Gone, "may or may not")
}

func TestPersistTellsOfAnAbsenceAndEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var told error
	_, err := api.Await.Persist(ctx, api.Client{}, model.JobsRequest{}, func(err error) { told = err; cancel() })
	if !errors.Is(told, api.ErrNoWatcher) || !errors.Is(err, context.Canceled) {
		t.Errorf("it told of %v, and returned %v", told, err)
	}
}

// A server that answers every drain and every queue.
func newServer() *api.Server {
	s := &api.Server{}
	api.Drain.Handle(s, func(_ context.Context, _ model.Caller, r model.DrainRequest) ([]int, error) { return r.GPUs, nil })
	api.Queue.Handle(s, func(context.Context, model.Caller, model.QueueRequest) ([]model.JobView, error) { return nil, nil })
	return s
}

func TestAnotherHostCannotRunOrStopAnything(t *testing.T) {
	for _, reach := range []api.Reach{api.Submit.Reach, api.Acquire.Reach, api.Stop.Reach} {
		if reach == api.FleetWide {
			t.Error("another host can start or stop something")
		}
	}
	for _, route := range []string{"drain", "no-such-route"} {
		_, err := api.Decode[api.None](newServer().AnswerForwarded(t.Context(), model.Visitor(), route, []byte("{}")))
		wantFailure(t, err, model.Refused, "cannot be asked from another host")
	}
	_, err := api.Decode[api.None](newServer().AnswerForwarded(t.Context(), model.Visitor(), "queue", []byte("[")))
	wantFailure(t, err, model.Invalid, "malformed")
}

// A laterDrain is what a later release might send.
type laterDrain struct {
	model.DrainRequest
	Gently bool `json:"gently"`
}

func (r *laterDrain) Features() []string { return append(r.DrainRequest.Features(), "gently") }

func TestARequestThatIsHalfUnderstoodIsRefusedByName(t *testing.T) {
	client, request := newServer().ClientFor(model.Visitor()), model.DrainRequest{GPUs: []int{2}, CPUJobs: true}
	if gpus, err := api.Drain.Call(t.Context(), client, request); err != nil || len(gpus) != 1 {
		t.Errorf("with a feature that it knows, got %v and %v", gpus, err)
	}
	_, err := api.Route[laterDrain, []int]{Name: api.Drain.Name}.Call(t.Context(), client, laterDrain{request, true})
	wantFailure(t, err, model.Refused, "does not know --gently, so nothing was done")
}
