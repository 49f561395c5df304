package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/textproto"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

// An smtpServer is where an email notifier hands in its letters.
type smtpServer struct {
	host               string
	port               int
	mode, helo         string
	tls                *tls.Config
	username, password string
}

// secrets has the password also in the forms in which it travels.
func (s *smtpServer) secrets() secrets {
	if s.password == "" {
		return nil
	}
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	return secrets{s.password, encode(s.password), encode("\x00" + s.username + "\x00" + s.password)}
}

// send delivers the letter over a connection of its own.
func (s *smtpServer) send(ctx context.Context, from *netmail.Address, recipients []string, letter *mail.Msg) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.host, strconv.Itoa(s.port)))
	if err != nil {
		return err
	}
	defer conn.Close()
	// go-mail heeds a context only while it dials.
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	client, err := s.greet(ctx, conn)
	if err != nil {
		return classifySMTP(err)
	}
	err = transact(client, from, recipients, letter)
	// The outcome is settled, so a server that is slow to say goodbye is not waited for.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = client.Quit()
	return err
}

// greet secures the connection and logs in.
func (s *smtpServer) greet(ctx context.Context, conn net.Conn) (*smtp.Client, error) {
	policy := mail.NoTLS
	switch s.mode {
	case tlsStart:
		policy = mail.TLSMandatory
	case tlsImplicit:
		conn = tls.Client(conn, s.tls)
	}
	hostname, _ := os.Hostname() // without one, the address serves
	dialer, err := mail.NewClient(s.host, mail.WithHELO(cmp.Or(s.helo, ownName(hostname, conn.LocalAddr()))),
		mail.WithTLSPolicy(policy), mail.WithTLSConfig(s.tls), mail.WithTimeout(5*time.Minute),
		mail.WithDialContextFunc(func(context.Context, string, string) (net.Conn, error) { return conn, nil }))
	if err != nil {
		return nil, err
	}
	client, err := dialer.DialToSMTPClientWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting with tls: %s: %w", s.mode, err)
	}
	if s.username != "" {
		if err := s.logIn(client); err != nil {
			return nil, fmt.Errorf("logging in: %w", err)
		}
	}
	return client, nil
}

// ownName returns the name to greet with. Relays refuse a short one, and RFC 5321
// has a host without a full name give its address.
func ownName(hostname string, local net.Addr) string {
	if strings.Contains(hostname, ".") && !strings.HasPrefix(hostname, "localhost") {
		return hostname
	}
	ip := local.(*net.TCPAddr).IP
	if ip.To4() == nil {
		return "[IPv6:" + ip.String() + "]"
	}
	return "[" + ip.String() + "]"
}

// logIn prefers the plain mechanisms, which work for every kind of account.
// The settings allow a password only under TLS or on this host.
func (s *smtpServer) logIn(client *smtp.Client) error {
	_, offer := client.Extension("AUTH")
	switch offered := strings.Fields(strings.ToUpper(offer)); {
	case slices.Contains(offered, "PLAIN"):
		return client.Auth(smtp.PlainAuth("", s.username, s.password, s.host, true))
	case slices.Contains(offered, "LOGIN"):
		return client.Auth(smtp.LoginAuth(s.username, s.password, s.host, true))
	case slices.Contains(offered, "CRAM-MD5"):
		return client.Auth(smtp.CRAMMD5Auth(s.username, s.password))
	}
	return Permanent(errors.New("the server offers none of PLAIN, LOGIN and CRAM-MD5; check tls, or remove username and password"))
}

// transact names the recipients itself, because go-mail's Send gives up on
// all of them when one is refused.
func transact(client *smtp.Client, from *netmail.Address, recipients []string, letter *mail.Msg) error {
	if err := client.Mail(envelope(from)); err != nil {
		return classifySMTP(fmt.Errorf("from %s: %w", from.Address, err))
	}
	var p progress
	var accepted []string
	for _, to := range recipients {
		if address, err := netmail.ParseAddress(to); err != nil {
			p.record(to, Permanent(errors.New("not a mail address")))
		} else if err := client.Rcpt(envelope(address)); err != nil {
			p.record(to, classifySMTP(err))
		} else {
			accepted = append(accepted, to)
		}
	}
	if len(accepted) > 0 {
		err := classifySMTP(write(client, letter))
		for _, to := range accepted {
			p.record(to, err)
		}
	}
	return p.err()
}

// envelope writes an address in angle brackets, without its display name.
func envelope(a *netmail.Address) string { return (&netmail.Address{Address: a.Address}).String() }

func write(client *smtp.Client, letter *mail.Msg) error {
	data, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := letter.WriteTo(data); err != nil {
		return err
	}
	return data.Close()
}

// classifySMTP takes only a 5xx reply for permanent.
func classifySMTP(err error) error {
	err = adviseOnMail(err)
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code/100 == 5 {
		return Permanent(err)
	}
	return err
}
