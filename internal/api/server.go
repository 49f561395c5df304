package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

const (
	prefix = "/v1/"
	// maxRequest leaves room for a sweep of 100,000 commands of 600 bytes.
	maxRequest = 64 << 20
)

var errTooLarge = model.Refused.Errorf("the request is over the limit of 64 MiB; submit it in parts")

// A Server answers requests with the handlers that it has been given.
type Server struct {
	// Serves reports whether a host name or a watcher's id means this watcher, and
	// Forward returns the encoded answer of any other.
	Serves  func(host string) bool
	Forward func(ctx context.Context, c model.Caller, host, route string, body []byte) ([]byte, error)

	handlers map[string]handler
}

type handler struct {
	reach Reach
	serve func(ctx context.Context, c model.Caller, features []string, body []byte) []byte
}

// Handle has a server answer this route with f.
func (r Route[Request, Reply]) Handle(s *Server, f func(context.Context, model.Caller, Request) (Reply, error)) {
	if s.handlers == nil {
		s.handlers = map[string]handler{}
	}
	s.handlers[r.Name] = handler{r.Reach, func(ctx context.Context, c model.Caller, features []string, body []byte) []byte {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return EncodeError(model.Invalid.Errorf("the request is malformed: %v", err))
		}
		found := featuresOf(&request)
		if unknown := slices.DeleteFunc(features, func(name string) bool { return slices.Contains(found, name) }); len(unknown) > 0 {
			return EncodeError(tooOld(unknown))
		}
		return Encode(f(ctx, c, request))
	}}
}

func (s *Server) find(route string) (h handler, features []string, known bool) {
	parts := strings.Split(route, "+")
	h, known = s.handlers[parts[0]]
	return h, parts[1:], known
}

func (s *Server) answer(ctx context.Context, c model.Caller, host, route string, body []byte) []byte {
	h, features, known := s.find(route)
	switch {
	case !known:
		return EncodeError(model.Refused.Errorf(unknownRoute))
	case host == "" || s.Serves(host):
		return h.serve(ctx, c, features, body)
	}
	answer, err := s.Forward(ctx, c, host, route, body)
	if err != nil {
		return EncodeError(err)
	}
	return answer
}

// AnswerForwarded answers a request that came through the fleet.
func (s *Server) AnswerForwarded(ctx context.Context, c model.Caller, route string, body []byte) []byte {
	h, features, known := s.find(route)
	if !known || h.reach != FleetWide {
		return EncodeError(model.Refused.Errorf("%q %s", route, notForwarded))
	}
	return h.serve(ctx, c, features, body)
}

// ClientFor returns a client inside this process, whose requests count as the caller's.
func (s *Server) ClientFor(c model.Caller) Client { return Client{server: s, caller: c} }

type connKey struct{}

// HTTP returns the server for a listener from Listen.
func (s *Server) HTTP() *http.Server {
	return &http.Server{
		ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("Content-Type", "application/json")
			_, _ = out.Write(s.answerHTTP(r))
		}),
	}
}

func (s *Server) answerHTTP(r *http.Request) []byte {
	peer, err := proc.PeerOf(r.Context().Value(connKey{}).(*net.UnixConn))
	if err != nil {
		return EncodeError(model.Refused.Errorf("cannot tell who is calling: %v", err))
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxRequest))
	switch {
	case r.Method != http.MethodPost:
		return EncodeError(model.Refused.Errorf(unknownRoute))
	case errors.As(err, new(*http.MaxBytesError)):
		return EncodeError(errTooLarge)
	case err != nil:
		return EncodeError(err)
	}
	c := model.Caller{User: model.User{Name: proc.UserName(peer.UID), UID: peer.UID}, GID: peer.GID, Groups: peer.Groups, MaxOpenFiles: peer.MaxOpenFiles()}
	return s.answer(r.Context(), c, r.URL.Query().Get("host"), strings.TrimPrefix(r.URL.Path, prefix), body)
}
