package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/notify"
)

// mailName is what the config calls the notifier.
const mailName = "mail"

// A server takes mail. Without a port it has the usual one for its encryption.
type server struct {
	host string
	port int
}

func parseServer(s string) (server, error) {
	bad := fmt.Errorf("%q is not a mail server; write one such as smtp.example.org or smtp.example.org:465", s)
	parsed := server{host: s}
	if host, port, err := net.SplitHostPort(s); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return server{}, bad
		}
		parsed = server{host, int(number)}
	}
	if _, err := (&notify.EmailSettings{Host: parsed.host, From: "gpu@example.org"}).Notifier(); err != nil {
		return server{}, bad
	}
	if p, known := providerAt(parsed.host); known {
		parsed.port = cmp.Or(parsed.port, p.port)
	}
	return parsed, nil
}

func (s server) String() string {
	if s.port == 0 {
		return s.host
	}
	return net.JoinHostPort(s.host, strconv.Itoa(s.port))
}

func (s server) isLocal() bool { return s.host == "localhost" || net.ParseIP(s.host).IsLoopback() }

func (s server) usualTLS() string {
	switch {
	case s.port == 465:
		return "implicit"
	case s.isLocal():
		return "none" // nothing leaves the host, and its own mail server seldom has a valid certificate
	}
	return "starttls"
}

// A mailbox is an address, and the server through which mail goes to it.
type mailbox struct {
	address                 string
	server                  server
	tls, username, password string
}

// setAddress also takes the server of a known provider, unless the domain stays the same.
func (m *mailbox) setAddress(s string) error {
	parsed, err := netmail.ParseAddress(s)
	if err == nil {
		// The part before the @ has lost any quotes, and must do without them.
		parsed, err = netmail.ParseAddress(parsed.Address)
	}
	if err != nil {
		return errors.New("this is not one mail address; write one such as alice@example.org")
	}
	sameDomain := domainOf(parsed.Address) == domainOf(m.address)
	if m.username == m.address && sameDomain {
		m.username = parsed.Address
	}
	if m.address = parsed.Address; !sameDomain {
		m.use(providerOf(m.address).server)
	}
	return nil
}

func (m *mailbox) setServer(s string) error {
	parsed, err := parseServer(s)
	if err == nil && parsed != m.server {
		m.use(parsed)
	}
	return err
}

// use takes a server, with the settings that it most likely has.
func (m *mailbox) use(s server) {
	*m = mailbox{address: m.address, server: s, tls: s.usualTLS()}
	if _, known := providerAt(s.host); known {
		m.username = m.address
	}
}

func (m *mailbox) setTLS(s string) error {
	if !slices.Contains([]string{"starttls", "implicit", "none"}, strings.ToLower(s)) {
		return errors.New("type starttls, implicit or none")
	}
	m.tls = strings.ToLower(s)
	return nil
}

func (m *mailbox) complete(ctx context.Context, t *Terminal) error {
	if m.server.host == "" {
		if err := m.askServer(ctx, t); err != nil {
			return err
		}
	}
	return m.askLogin(ctx, t)
}

func (m *mailbox) correct(ctx context.Context, t *Terminal) error {
	if err := t.ask(ctx, "Mail address", m.address, m.setAddress); err != nil {
		return err
	}
	if err := m.askServer(ctx, t); err != nil {
		return err
	}
	return m.askLogin(ctx, t)
}

func (m *mailbox) askServer(ctx context.Context, t *Terminal) error {
	if m.server.host == "" {
		say(t.out, "%s. If your mail is at Google, type smtp.gmail.com.", whyNoServer(m.address))
	}
	return t.ask(ctx, "Mail server, as HOST or HOST:PORT", m.server.String(), m.setServer)
}

func (m *mailbox) askLogin(ctx context.Context, t *Terminal) error {
	p, known := providerAt(m.server.host)
	var err error
	switch {
	case !known:
		err = m.askUnknownServer(ctx, t)
	case !slices.Contains(p.domains, domainOf(m.address)):
		err = t.ask(ctx, "Your address at "+p.host, m.username, func(s string) error { m.username = s; return nil })
	}
	if err != nil || m.username == "" {
		return err
	}
	if known {
		say(t.out, "%s", p.password)
	}
	return t.askSecret(ctx, "Password", func(s string) error {
		if m.password = s; p.spaced {
			m.password = strings.Join(strings.Fields(s), "")
		}
		if strings.TrimSpace(s) == "" {
			return errors.New("the password cannot be empty")
		}
		return nil
	})
}

func (m *mailbox) askUnknownServer(ctx context.Context, t *Terminal) error {
	m.username, m.password = "", ""
	if err := t.ask(ctx, "Encryption: starttls, implicit or none", m.tls, m.setTLS); err != nil {
		return err
	}
	if m.tls == "none" && !m.server.isLocal() {
		say(t.out, "gpuwatch will not log in, since it sends no password without encryption.")
		return nil
	}
	return t.ask(ctx, "Login name, or Enter if the server needs none", "", func(s string) error { m.username = s; return nil })
}

func (m *mailbox) notifier() config.FirstNotifier {
	settings := &notify.EmailSettings{
		Host: m.server.host, Port: m.server.port, TLS: m.tls,
		Username: m.username, Password: m.password, From: m.address, To: []string{m.address},
	}
	// A server lets an account send only under its own address.
	if _, err := netmail.ParseAddress(m.username); err == nil {
		settings.From = m.username
	}
	n := config.FirstNotifier{Name: mailName, Type: "email", Settings: settings}
	if m.username != "" && m.password == "" {
		n.Missing = "password"
	}
	return n
}
