package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

const (
	prefix = "/v1/"
	// longestRequest leaves room for a sweep of 100,000 commands of 600 bytes.
	longestRequest = 64 << 20
)

type connKey struct{}

// NewServer returns the server for a listener from Listen.
func NewServer(w *watcher.Watcher) *http.Server {
	return &http.Server{
		ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("Content-Type", "application/json")
			_, _ = out.Write(answer(w, r))
		}),
	}
}

func answer(w *watcher.Watcher, r *http.Request) []byte {
	ctx, name := r.Context(), strings.TrimPrefix(r.URL.Path, prefix)
	peer, err := proc.PeerOf(ctx.Value(connKey{}).(*net.UnixConn))
	if err != nil {
		return refusal(watcher.Refused, "cannot tell who is calling: %v", err)
	}
	c := watcher.Caller{User: model.User{Name: proc.UserName(peer.UID), UID: peer.UID}, GID: peer.GID, Groups: peer.Groups, MaxOpenFiles: peer.MaxOpenFiles()}
	h, known := handlers[name]
	if !known || r.Method != http.MethodPost {
		return refusal(watcher.Refused, "the watcher does not know this request; if it is an older gpuwatch, restart it")
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, longestRequest))
	if tooLong := new(http.MaxBytesError); errors.As(err, &tooLong) {
		return tooLarge()
	}
	switch host := r.URL.Query().Get("host"); {
	case err != nil:
	case w.Serves(host):
		return h.serve(ctx, w, c, body)
	default:
		if body, err = w.Forward(ctx, c, host, name, body); err == nil {
			return body
		}
	}
	return watcher.Encode(watcher.None{}, err)
}

func tooLarge() []byte {
	return refusal(watcher.Refused, "the request is over the limit of 64 MiB; submit it in parts")
}
