package web

import (
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// requireToken takes the token as a bearer, or from the login form or the page's
// address, from where it moves to a cookie. An empty token admits everyone.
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
		typed := typedToken(out, r)
		switch {
		case right(digest(typed)):
			const month = 30 * 24 * 60 * 60
			http.SetCookie(out, &http.Cookie{Name: name, Value: want, MaxAge: month, HttpOnly: true, SameSite: http.SameSiteLaxMode})
			out.Header().Set("Location", "./") // relative, to work under a proxy's prefix
			out.WriteHeader(http.StatusSeeOther)
		case right(digest(bearerToken(r))), cookie != nil && right(cookie.Value):
			next.ServeHTTP(out, r)
		default:
			out.Header().Set("WWW-Authenticate", `Bearer realm="gpuwatch"`)
			if r.URL.Path == "/" {
				serveLogin(out, typed != "")
				return
			}
			http.Error(out, "this needs web.token: open / and enter it, or send the header Authorization: Bearer TOKEN", http.StatusUnauthorized)
		}
	})
}

// digest makes tokens of one length for comparing, and fit for a cookie.
func digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// typedToken returns what a person has put in the login form or in the page's
// address. There a plus stays as it is, for people paste base64.
func typedToken(out http.ResponseWriter, r *http.Request) string {
	switch {
	case r.URL.Path != "/":
		return ""
	case r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(out, r.Body, maxRequestBytes)
		return r.PostFormValue("token")
	}
	query, _ := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, "+", "%2B")) // it keeps what is well formed
	return query.Get("token")
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

//go:embed login.html
var loginHTML string

var loginPage = sync.OnceValue(func() *template.Template { return template.Must(template.New("login").Parse(loginHTML)) })

// loginStyle is inside the page, since every file needs the token.
const loginStyle = `body { max-width: 22rem; margin: 12vh auto; padding: 0 1rem; font: 16px/1.45 system-ui, sans-serif }
form { display: grid; gap: .5rem }
input, button { padding: .5rem; font: inherit }`

func serveLogin(out http.ResponseWriter, wrong bool) {
	sum := sha256.Sum256([]byte(loginStyle))
	out.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'; "+
		"base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	out.Header().Set("Content-Type", "text/html; charset=utf-8")
	out.WriteHeader(http.StatusUnauthorized)
	_ = loginPage().Execute(out, struct { // the visitor has left
		Style template.CSS
		Wrong bool
	}{loginStyle, wrong})
}
