package mailserver

import (
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// A Mail is one that arrived, decoded as a mail reader would.
type Mail struct {
	// From and To are the envelope's.
	From string
	To   []string
	// HELO is the name that the client greeted with.
	HELO string

	Header              mail.Header
	Subject, Text, HTML string
	// Attachments holds the content of each, by its name.
	Attachments map[string]string
}

type session struct {
	server   *Server
	helo     string
	loggedIn bool
	mail     Mail
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, username, password string) error {
		if want := s.server.options; username != want.Username || password != want.Password {
			// Careless on purpose: a client must not pass the password on.
			return &smtp.SMTPError{Code: 535, Message: "wrong password " + password}
		}
		s.loggedIn = true
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if s.server.options.Username != "" && !s.loggedIn {
		return &smtp.SMTPError{Code: 530, Message: "log in first"}
	}
	s.mail.From, s.mail.HELO = from, s.helo
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if code := s.server.refusals[to]; code != 0 {
		return &smtp.SMTPError{Code: code, Message: "mailbox unavailable"}
	}
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	if err := s.mail.decode(r); err != nil {
		return err
	}
	// A sender that is cut off before the final dot has sent nothing.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return err
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.mails = append(s.server.mails, s.mail)
	return nil
}

func (s *session) Reset()      { s.mail = Mail{} }
func (*session) Logout() error { return nil }

// decode reads a multipart mail.
func (m *Mail) decode(r io.Reader) error {
	message, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	m.Header = message.Header
	if m.Subject, err = new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject")); err != nil {
		return err
	}
	m.Attachments = map[string]string{}
	return m.decodeParts(m.Header.Get("Content-Type"), message.Body)
}

func (m *Mail) decodeParts(contentType string, r io.Reader) error {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return err
	}
	for parts := multipart.NewReader(r, params["boundary"]); ; {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := m.decodePart(part); err != nil {
			return err
		}
	}
}

func (m *Mail) decodePart(part *multipart.Part) error {
	contentType := part.Header.Get("Content-Type")
	if strings.HasPrefix(contentType, "multipart/") {
		return m.decodeParts(contentType, part)
	}
	if name := part.FileName(); name != "" {
		data, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, part))
		m.Attachments[name] = string(data)
		return err
	}
	body, err := io.ReadAll(part)
	into := &m.Text
	if strings.HasPrefix(contentType, "text/html") {
		into = &m.HTML
	}
	*into = strings.ReplaceAll(string(body), "\r\n", "\n")
	return err
}
