package notify

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
)

// adviseOnMail adds the way out to a failure whose own words give none. Servers
// and libraries tell most of these apart by their words alone.
func adviseOnMail(err error) error {
	if err == nil {
		return nil
	}
	says := func(words string) bool { return strings.Contains(strings.ToLower(err.Error()), words) }
	var advice string
	switch {
	case says("does not support starttls"):
		return errors.New("this server has no encryption on this port, as it does not support STARTTLS; try port 465")
	case errors.As(err, new(x509.HostnameError)):
		advice = "if that is the right server, set server_name to the name in its certificate"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		advice = "if the server has a certificate of your own organization, give that in ca_file"
	case says("tls: handshake failure"):
		advice = "an old server that has only RSA key exchange needs GODEBUG=tlsrsakex=1 in the watcher's environment"
	case says("5.7.139"), says("basic authentication is"):
		advice = "Microsoft 365 is ending mail with a password; use your organization's mail relay, or a webhook with format: teams"
	case says("helo "), says("ehlo "):
		advice = "set helo to this host's full name, such as gpu01.example.org"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, advice)
}

// adviseOnProxy adds the likely cause to a failure to connect without a proxy. A
// service has none of a login's variables, so what works in a shell fails there.
func adviseOnProxy(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("%w; if this host needs a proxy, set HTTPS_PROXY; a service reads it from its unit's EnvironmentFile, "+
			"/etc/gpuwatch/env or for your own ~/.config/gpuwatch/env", err)
	}
	return err
}
