package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"net"
	netmail "net/mail"
	"slices"
	"strings"
	"time"

	"github.com/wneessen/go-mail"
)

const emailLimit = 64 << 10 // bytes of text

// The values of EmailSettings.TLS.
const (
	tlsStart    = "starttls"
	tlsImplicit = "implicit"
	tlsNone     = "none"
)

// EmailSettings are those of the type email.
type EmailSettings struct {
	Host     string   `yaml:"host" doc:"The SMTP server's name."`
	Port     int      `yaml:"port" doc:"Its port. The default follows tls: 587, 465 or 25."`
	TLS      string   `yaml:"tls" doc:"One of starttls (the default), implicit (the default on port 465) and none."`
	CAFile   string   `yaml:"ca_file" path:"true" doc:"PEM certificates to trust in place of the system's."`
	Username string   `yaml:"username" doc:"The account to log in with, if the server needs one."`
	Password string   `yaml:"password" secret:"true" doc:"Its password. Gmail needs an app password."`
	From     string   `yaml:"from" doc:"The sender. The default is username, if that is an address."`
	To       []string `yaml:"to" doc:"The recipients of messages that name none."`

	HELO       string `yaml:"helo" doc:"The name to greet the server with. The default is this host's full name, or else its address."`
	ServerName string `yaml:"server_name" doc:"The name to expect in the server's certificate, if it is not host."`
}

// Notifier implements [Settings].
func (s *EmailSettings) Notifier() (Notifier, error) {
	server, err := s.server()
	if err != nil {
		return nil, err
	}
	from, err := netmail.ParseAddress(cmp.Or(s.From, s.Username))
	if err != nil && s.From == "" {
		return nil, badSetting("from", "is missing; give the sender's address, such as gpu@example.org")
	} else if err != nil {
		return nil, badSetting("from", "%q is not a mail address; write one such as gpu@example.org", s.From)
	}
	for _, to := range s.To {
		if _, err := netmail.ParseAddress(to); err != nil {
			return nil, badSetting("to", "%q is not one mail address; write a list such as [alice@example.org, bob@example.org]", to)
		}
	}
	return &email{server: server, from: from, to: slices.Clone(s.To)}, nil
}

func (s *EmailSettings) server() (*smtpServer, error) {
	mode := strings.ToLower(s.TLS)
	if mode == "" && s.Port == 465 {
		mode = tlsImplicit
	}
	mode = cmp.Or(mode, tlsStart)
	usualPort, known := map[string]int{tlsStart: 587, tlsImplicit: 465, tlsNone: 25}[mode]
	ip := net.ParseIP(s.Host)
	switch {
	case s.Host == "":
		return nil, badSetting("host", "is missing; give the SMTP server's name, such as smtp.example.org")
	case ip == nil && strings.ContainsAny(s.Host, ":/@ \t\r\n"):
		return nil, badSetting("host", "must be a bare name such as smtp.example.org; the port has its own key")
	case strings.ContainsFunc(s.HELO, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, badSetting("helo", "must be one name in ASCII, such as gpu01.example.org")
	case net.ParseIP(s.ServerName) == nil && strings.ContainsAny(s.ServerName, ":/@ \t\r\n"):
		return nil, badSetting("server_name", "must be a bare name such as smtp.example.org")
	case !known:
		return nil, badSetting("tls", "unknown mode %q; use starttls, implicit or none", s.TLS)
	case s.Port < 0 || s.Port > 65535:
		return nil, badSetting("port", "%d is not a port; the usual one is %d", s.Port, usualPort)
	case s.Username == "" && s.Password != "":
		return nil, badSetting("username", "is missing, but there is a password")
	case s.Username != "" && s.Password == "":
		return nil, badSetting("password", "is missing, but there is a username")
	case s.Password != "" && mode == tlsNone && s.Host != "localhost" && !ip.IsLoopback():
		return nil, badSetting("tls", "none would send the password over the network in the clear; use starttls or implicit")
	}
	config, err := trusting(s.CAFile)
	if err != nil {
		return nil, err
	}
	config.ServerName = cmp.Or(s.ServerName, s.Host)
	return &smtpServer{
		host: s.Host, port: cmp.Or(s.Port, usualPort), mode: mode, tls: config, helo: s.HELO,
		username: s.Username, password: s.Password,
	}, nil
}

type email struct {
	server *smtpServer
	from   *netmail.Address
	to     []string
}

func (*email) Traits() Traits { return Traits{Gap: time.Second} }

func (n *email) Send(ctx context.Context, m Message) error {
	recipients := m.recipients(n.to)
	if len(recipients) == 0 {
		return Permanent(errors.New("the message has no recipient; set to on the notifier"))
	}
	rest := remaining(recipients, m.Reached)
	if len(rest) == 0 {
		return nil
	}
	return n.server.secrets().scrub(ctx, n.server.send(ctx, n.from, rest, n.letter(m, recipients)))
}

func (n *email) letter(m Message, recipients []string) *mail.Msg {
	letter := mail.NewMsg(mail.WithNoDefaultUserAgent())
	letter.FromMailAddress(n.from)
	var to []*netmail.Address
	for _, recipient := range recipients {
		if address, err := netmail.ParseAddress(recipient); err == nil { // send reports the others
			to = append(to, address)
		}
	}
	letter.ToMailAddress(to...)
	letter.Subject(m.header())
	letter.SetMessageIDWithValue(n.messageID(m, recipients))
	letter.SetGenHeader("Auto-Submitted", "auto-generated") // no out-of-office replies

	body := clip(m.body(), emailLimit, inBytes)
	letter.SetBodyString(mail.TypeTextPlain, body+"\n")
	letter.AddAlternativeString(mail.TypeTextHTML, htmlBody(body, m.Monospace))
	for _, file := range m.Attachments {
		letter.AttachReadSeeker(file.Name, bytes.NewReader(file.Data))
	}
	return letter
}

// messageID is the same on every try, so that a mailbox can drop a copy.
func (n *email) messageID(m Message, recipients []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q %q", m.ID, m.Event.ID, m.Event.Time.UnixNano(), m.Subject, recipients))
	domain := n.from.Address[strings.LastIndexByte(n.from.Address, '@')+1:]
	return fmt.Sprintf("%x@%s", sum[:12], domain)
}

func htmlBody(body string, monospace bool) string {
	font := "sans-serif"
	if monospace {
		font = "monospace"
	}
	first, rest, _ := strings.Cut(html.EscapeString(body), "\n")
	return `<!DOCTYPE html><html><body style="font-family:` + font + `;line-height:1.5">` +
		`<p><strong>` + first + `</strong></p>` +
		`<p style="white-space:pre-wrap">` + strings.ReplaceAll(rest, "\n", "<br>") + "</p></body></html>\n"
}
