// Package web serves the dashboard, the metrics and the health check. It only
// reads, shows no more than a model.Visitor may see, and does no work between
// requests.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

//go:embed static
var static embed.FS

// watcherTimeout bounds a request to the watcher.
const watcherTimeout = 8 * time.Second

// maxRequestBytes bounds the header of a request, and the login form.
const maxRequestBytes = 64 << 10

// Listen opens the address of web.listen.
func Listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		return listener, nil
	}
	why := err.Error()
	if errors.Is(err, syscall.EADDRINUSE) {
		why = "another program listens there"
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		why = op.Err.Error()
	}
	return nil, fmt.Errorf("cannot serve the dashboard on %s: %s; set web.listen to another address", address, why)
}

// A Watcher is what the server shows. Its client is a visitor's.
type Watcher struct {
	Client   api.Client
	Overview func(context.Context) (model.Overview, error)
}

// NewServer returns the server for a watcher whose history is in historyDir.
func NewServer(w Watcher, cfg *config.Config, historyDir string) *http.Server {
	files, _ := fs.Sub(static, "static") // the name is valid
	live := liveReader{watcher: w, feed: feed{dir: historyDir}}

	private := http.NewServeMux()
	private.Handle("GET /", http.FileServerFS(files))
	private.Handle("GET /api/now", cached(time.Second, live.read))
	private.Handle("GET /api/timeline", cached(2*time.Second, w.readTimeline))
	private.Handle("GET /api/usage", cached(ttlFromCost, func(context.Context) (usage, error) { return readUsage(historyDir, time.Now()) }))
	for _, s := range spans {
		private.Handle("GET /api/history/"+s.name, cached(ttlFromCost, func(context.Context) (*chart, error) { return s.read(historyDir, time.Now()) }))
	}
	private.Handle("GET /metrics", metricsHandler(w))

	routes := http.NewServeMux()
	routes.Handle("GET /healthz", health(w))
	routes.Handle("GET /", requireToken(cfg.Web.Token, private))
	routes.Handle("POST /{$}", requireToken(cfg.Web.Token, private)) // for the login form alone
	return &http.Server{
		Handler:     protect(requireHost(hostNames(cfg), routes)),
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: maxRequestBytes,
	}
}

// health needs no token, so it says what is wrong and not why.
func health(w Watcher) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), watcherTimeout)
		defer cancel()
		switch o, err := w.Overview(ctx); {
		case err != nil:
			http.Error(out, "the watcher does not answer", http.StatusServiceUnavailable)
		case !o.Fresh:
			http.Error(out, "the GPUs cannot be read", http.StatusServiceUnavailable)
		case o.StoreError != "":
			http.Error(out, "the state cannot be saved", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(out, "ok")
		}
	}
}
