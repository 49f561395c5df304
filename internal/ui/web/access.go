package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/config"
)

// policy lets the page load only its own files, and turn no string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func protect(next http.Handler) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		header := out.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(out, r)
	}
}

// hostNames returns the names by which the dashboard may be asked for.
func hostNames(cfg *config.Config) []string {
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	names := append([]string{"localhost", machine, short, cfg.Host, cfg.Web.Listen}, cfg.Web.Hosts...)
	for i, name := range names {
		names[i] = bareHost(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// bareHost drops the port, which a tunnel changes.
func bareHost(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}

// requireHost keeps out the pages of other sites, which could otherwise point a
// name of their own at this address and read the answers.
func requireHost(names []string, next http.Handler) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		name := bareHost(r.Host)
		ip := net.ParseIP(name)
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if !slices.Contains(names, name) && !ip.IsLoopback() && (local == nil || !local.IP.Equal(ip)) {
			http.Error(out, fmt.Sprintf("gpuwatch does not know itself as %q; add that name to web.hosts", name), http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(out, r)
	}
}

// digest makes tokens of one length for comparing, and fit for a cookie.
func digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// requireToken takes the token as a bearer, or in the page's address, from where
// it moves to a cookie. An empty token admits everyone.
func requireToken(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	want := digest(token)
	right := func(got string) bool { return subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1 }
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		// Cookies know no ports, and tunnels put many watchers on localhost.
		name := "gpuwatch" + (&url.URL{Host: r.Host}).Port()
		cookie, _ := r.Cookie(name)
		switch {
		case r.URL.Path == "/" && right(digest(queryToken(r))):
			const month = 30 * 24 * 60 * 60
			http.SetCookie(out, &http.Cookie{Name: name, Value: want, MaxAge: month, HttpOnly: true, SameSite: http.SameSiteLaxMode})
			out.Header().Set("Location", "./") // relative, to work under a proxy's prefix
			out.WriteHeader(http.StatusSeeOther)
		case right(digest(bearerToken(r))), cookie != nil && right(cookie.Value):
			next.ServeHTTP(out, r)
		default:
			out.Header().Set("WWW-Authenticate", `Bearer realm="gpuwatch"`)
			http.Error(out, "this needs web.token: open /?token=TOKEN once, or send the header Authorization: Bearer TOKEN", http.StatusUnauthorized)
		}
	})
}

// queryToken leaves a plus as it is, for people paste base64.
func queryToken(r *http.Request) string {
	query, _ := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, "+", "%2B")) // it keeps what is well formed
	return query.Get("token")
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}
