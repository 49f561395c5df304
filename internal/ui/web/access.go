package web

import (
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
