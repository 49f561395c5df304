package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

// ErrNoWatcher means that nothing listens on any of a Client's sockets.
var ErrNoWatcher = &watcher.Error{Kind: watcher.Gone, Message: "no watcher is running; start one with `gpuwatch watch`"}

// patience is longer than a watcher waits for its driver.
const patience = 90 * time.Second

// A Client calls the first watcher that it finds, on a new connection each time.
type Client struct {
	Sockets []string
	// Host, unless empty, has the request passed on to another watcher of the fleet.
	Host string
}

// On returns a client for another watcher, named by its host or its id.
func (c Client) On(host string) Client { return Client{c.Sockets, host} }

// connect trusts only root and this user, for a request may carry an environment.
func (c Client) connect() (net.Conn, error) {
	for _, path := range c.Sockets {
		conn, peer, err := dial(path)
		if err != nil {
			continue
		}
		if peer.UID == 0 || peer.UID == os.Geteuid() {
			return conn, nil
		}
		_ = conn.Close()
		return nil, &watcher.Error{Kind: watcher.Unavailable, Message: fmt.Sprintf(
			"the socket %s is %s's, not yours or root's, so nothing was sent to it; check GPUWATCH_SOCKET", path, proc.UserName(peer.UID))}
	}
	return nil, ErrNoWatcher
}

// Call makes the request. An error is the context's, or a *watcher.Error.
func (r Route[Request, Reply]) Call(ctx context.Context, c Client, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, &watcher.Error{Kind: watcher.Invalid, Message: err.Error()}
	}
	if len(body) > longestRequest {
		return watcher.Decode[Reply](tooLarge())
	}
	conn, err := c.connect()
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if r.reach != unbounded {
		_ = conn.SetDeadline(time.Now().Add(patience))
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	body, err = exchange(conn, "http://gpuwatch"+prefix+r.name+"?host="+url.QueryEscape(c.Host), body)
	switch {
	case err == nil:
		return watcher.Decode[Reply](body)
	case ctx.Err() != nil:
		return reply, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return reply, &watcher.Error{Kind: watcher.Unavailable, Message: "the watcher does not answer; see whether it is stopped or its disk hangs"}
	}
	return reply, &watcher.Error{Kind: watcher.Gone, Message: "the watcher ended before it answered, so this may or may not have been done; start it again, and look"}
}

func exchange(conn net.Conn, address string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// Is reports whether err is a *watcher.Error of this kind.
func Is(err error, kind watcher.Kind) bool {
	var failure *watcher.Error
	return errors.As(err, &failure) && failure.Kind == kind
}

// Persist repeats a call that is safe to repeat for as long as the watcher, or the
// host behind it, is away. It calls away once for each absence.
func (r Route[Request, Reply]) Persist(ctx context.Context, c Client, request Request, away func(error)) (Reply, error) {
	for first := true; ; first = false {
		reply, err := r.Call(ctx, c, request)
		if !Is(err, watcher.Gone) && (r.reach != fleetWide || !Is(err, watcher.Unavailable)) {
			return reply, err
		}
		if first {
			away(err)
		}
		select {
		case <-ctx.Done():
			return reply, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}
