package web

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/config"
)

// ask hands the server a request that came in on 192.0.2.7. It has no watcher.
func ask(web config.Web, r *http.Request) *httptest.ResponseRecorder {
	out := httptest.NewRecorder()
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 9477}
	NewServer(Watcher{}, &config.Config{Host: "gpu01", Web: web}, "").Handler.
		ServeHTTP(out, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local)))
	return out
}

func TestOnlyThisHostsNamesAreServed(t *testing.T) {
	machine, _ := os.Hostname()
	for host, served := range map[string]bool{
		"localhost:8000": true, "127.0.0.1:9477": true, "[::1]:9477": true, "192.0.2.7:9477": true,
		"gpu01": true, machine: true, "GPUs.example.org.:443": true,
		"": false, "example.org": false, "localhost.example.org": false, "gpu01.example.org": false, "192.0.2.8": false,
	} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Host = host
		out := ask(config.Web{Listen: ":9477", Hosts: []string{"gpus.example.org"}}, r)
		if served && out.Code != http.StatusOK || !served && (out.Code != http.StatusMisdirectedRequest || !strings.Contains(out.Body.String(), "web.hosts")) {
			t.Errorf("Host %q gets %d", host, out.Code)
		}
	}
}

func TestTheTokenAdmitsAsBearerOrThroughACookie(t *testing.T) {
	web := config.Web{Token: "a+b/c; d="}
	first := ask(web, httptest.NewRequest(http.MethodGet, "http://localhost:9477/?token=a+b/c%3B%20d=", nil))
	cookie, err := http.ParseSetCookie(first.Header().Get("Set-Cookie"))
	if err != nil || first.Code != http.StatusSeeOther || first.Header().Get("Location") != "./" || !cookie.HttpOnly {
		t.Fatalf("the token in the address gets %d %v", first.Code, first.Header())
	}
	for _, c := range []struct {
		path, header, value string
		want                int
	}{
		{"/", "Cookie", cookie.Name + "=" + cookie.Value, http.StatusOK},
		{"/main.js", "Authorization", "bearer " + web.Token, http.StatusOK},
		{"/", "Cookie", cookie.Name + "=" + digest("old"), http.StatusUnauthorized},
		{"/", "Authorization", "Bearer a+b", http.StatusUnauthorized},
		{"/?token=", "Authorization", "Bearer ", http.StatusUnauthorized},
		{"/?token=wrong", "Accept", "*/*", http.StatusUnauthorized},
		{"/metrics", "Accept", "*/*", http.StatusUnauthorized},
		{"/api/now", "Accept", "*/*", http.StatusUnauthorized},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost:9477"+c.path, nil)
		r.Header.Set(c.header, c.value)
		if out := ask(web, r); out.Code != c.want {
			t.Errorf("%+v gets %d", c, out.Code)
		}
	}
}

func TestTheFormTakesTheTokenAndNeverShowsIt(t *testing.T) {
	web := config.Web{Token: "a+b/c; d="}
	send := func(token string) *httptest.ResponseRecorder {
		r := httptest.NewRequest(http.MethodPost, "http://localhost/", strings.NewReader(url.Values{"token": {token}}.Encode()))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return ask(web, r)
	}
	if out := send(web.Token); out.Code != http.StatusSeeOther || out.Header().Get("Set-Cookie") == "" {
		t.Errorf("the right token gets %d %v", out.Code, out.Header())
	}
	out := send("mistyped")
	if page := out.Body.String(); out.Code != http.StatusUnauthorized || !strings.Contains(page, "That token is wrong.") || strings.Contains(page, "mistyped") {
		t.Errorf("a wrong token gets %d %s", out.Code, page)
	}
}

func TestItOnlyReads(t *testing.T) {
	out := ask(config.Web{}, httptest.NewRequest(http.MethodPost, "http://localhost/api/now", nil))
	if out.Code != http.StatusMethodNotAllowed || !strings.HasPrefix(out.Header().Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("a POST gets %d %v", out.Code, out.Header())
	}
}
