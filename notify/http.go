package notify

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxReply = 64 << 10 // bytes

// parseURL checks the URL under a key. Its error does not quote the URL.
func parseURL(key, raw string) (*url.URL, error) {
	if raw == "" {
		return nil, badSetting(key, "is missing; give the address that the service shows for its webhook")
	}
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, badSetting(key, "is not a web address; write it in full, starting with https://")
	}
	return u, nil
}

// newTransport keeps no connection open: messages are rare, and a notifier is
// dropped without notice when the config is reloaded.
func newTransport(config *tls.Config) *http.Transport {
	// A firewall that drops packets must show as a failure to connect, before the try's own time is up.
	dialer := &net.Dialer{Timeout: 20 * time.Second}
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSClientConfig: config, DisableKeepAlives: true}
}

// A reply is an HTTP response with the start of its body.
type reply struct {
	status int
	header http.Header
	body   []byte
}

// exchange makes one request. It follows no redirect, which would turn the
// POST into a GET that succeeds and delivers nothing.
func exchange(transport http.RoundTripper, req *http.Request) (reply, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "gpuwatch")
	if user := req.URL.User; user != nil && req.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return reply{}, adviseOnProxy(err)
	}
	defer resp.Body.Close()
	// The status stands even if the body breaks off, and a format that needs
	// the body will find it incomplete.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	return reply{status: resp.StatusCode, header: resp.Header, body: body}, nil
}

// err judges the reply by its status.
func (r reply) err() error {
	if r.status/100 == 2 {
		return nil
	}
	message := fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))
	if r.status/100 == 3 {
		return Permanent(errors.New(message + "; use the address that it redirects to"))
	}
	// A web page would say nothing in so little room, but Slack labels its one-word reason as HTML too.
	isPage := strings.Contains(r.header.Get("Content-Type"), "html") && bytes.ContainsRune(r.body, '<')
	if len(r.body) > 0 && !isPage {
		message += ": " + string(r.body)
	}
	switch r.status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
	default:
		if r.status < 500 {
			return Permanent(errors.New(message))
		}
	}
	return RetryAfter(errors.New(message), r.retryAfter())
}

// retryAfter reads the header, which holds seconds or a date.
func (r reply) retryAfter() time.Duration {
	value := r.header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return seconds(time.Until(date).Seconds())
	}
	n, _ := strconv.ParseFloat(value, 64) // 0 for nonsense, which leaves the wait to the caller
	return seconds(n)
}

// seconds converts a wait that a service asks for, and keeps it within a day.
func seconds(n float64) time.Duration {
	if n > 0 {
		return time.Duration(min(n, 24*60*60) * float64(time.Second))
	}
	return 0
}
