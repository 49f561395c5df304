package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// ErrNoWatcher means that nothing listens on any of a Client's sockets.
var ErrNoWatcher = model.Gone.Errorf("no watcher is running; start one with `gpuwatch watch`")

// callTimeout is longer than a watcher waits for its driver.
const callTimeout = 90 * time.Second

// A Client calls the first watcher that it finds, on a new connection each time.
type Client struct {
	Sockets []string
	// Host, unless empty, has the request passed on to another watcher of the fleet.
	Host string
	// Stall, unless nil, has calls notice a watcher that is suspended.
	Stall *Stall

	// server, if set, is called in place of a socket, as caller.
	server *Server
	caller model.Caller
}

// On returns a client for another watcher, named by its host or its id.
func (c Client) On(host string) Client {
	c.Host = host
	return c
}

// Call makes the request. An error is the context's, or a *model.Error.
func (r Route[Request, Reply]) Call(ctx context.Context, c Client, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, model.Invalid.Errorf("%v", err)
	}
	if len(body) > maxRequest {
		return reply, errTooLarge
	}
	features := featuresOf(&request)
	if body, err = c.send(ctx, strings.Join(append([]string{r.Name}, features...), "+"), r.Reach, body); err != nil {
		return reply, err
	}
	reply, err = Decode[Reply](body)
	return reply, nameFeatures(err, features)
}

// Persist repeats a call that is safe to repeat for as long as the watcher, or the
// host behind it, is away. It calls away once for each absence.
func (r Route[Request, Reply]) Persist(ctx context.Context, c Client, request Request, away func(error)) (Reply, error) {
	for first := true; ; first = false {
		reply, err := r.Call(ctx, c, request)
		if !model.Gone.Is(err) && (r.Reach != FleetWide || !model.Unavailable.Is(err)) {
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

func (c Client) send(ctx context.Context, route string, reach Reach, body []byte) ([]byte, error) {
	if c.server != nil {
		return c.server.answer(ctx, c.caller, c.Host, route, body), ctx.Err()
	}
	conn, watcher, err := c.connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if reach != Unbounded {
		_ = conn.SetDeadline(time.Now().Add(callTimeout))
	}
	bounded, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(bounded, func() { _ = conn.Close() })()
	if c.Stall != nil {
		go c.watchForStall(bounded, watcher, func() {
			if reach == Optional { // any other waits: the watcher will still carry it out
				giveUp()
			}
		})
	}
	body, err = exchange(conn, "http://gpuwatch"+prefix+route+"?host="+url.QueryEscape(c.Host), body)
	switch {
	case err == nil:
		return body, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case bounded.Err() != nil:
		return nil, ErrSuspended
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, model.Unavailable.Errorf("the watcher does not answer; check whether its process is stopped or its disk is stuck")
	}
	return nil, model.Gone.Errorf("the watcher ended before it answered, so this may or may not have been done; start the watcher again, and check")
}

// connect trusts only root and this user, for a request may carry an environment.
func (c Client) connect() (net.Conn, proc.Peer, error) {
	for _, path := range c.Sockets {
		conn, peer, err := dial(path)
		if err != nil {
			continue
		}
		if peer.UID == 0 || peer.UID == os.Geteuid() {
			return conn, peer, nil
		}
		_ = conn.Close()
		return nil, peer, model.Unavailable.Errorf(
			"the socket %s belongs to %s, not to you or root, so nothing was sent to it; check GPUWATCH_SOCKET", path, proc.UserName(peer.UID))
	}
	return nil, proc.Peer{}, ErrNoWatcher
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
