package notify

import (
	"net"
	"net/textproto"
	"strings"
	"testing"
)

func TestMicrosoftsRefusalSaysWhatToUseInstead(t *testing.T) {
	for _, reply := range []*textproto.Error{
		{Code: 535, Msg: "5.7.139 Authentication unsuccessful, SmtpClientAuthentication is disabled for the Tenant."},
		{Code: 550, Msg: "5.7.30 Basic authentication is not supported for Client Submission."},
	} {
		if got := Classify(classifySMTP(reply)); !got.Permanent || !strings.Contains(got.Error(), "mail relay") {
			t.Errorf("%v gives %+v", reply, got)
		}
	}
}

func TestTheGreetingIsNeverAShortName(t *testing.T) {
	for _, c := range []struct{ hostname, ip, want string }{
		{"gpu01.example.org", "192.0.2.7", "gpu01.example.org"},
		{"gpu01", "192.0.2.7", "[192.0.2.7]"},
		{"localhost.localdomain", "2001:db8::7", "[IPv6:2001:db8::7]"},
	} {
		if got := ownName(c.hostname, &net.TCPAddr{IP: net.ParseIP(c.ip)}); got != c.want {
			t.Errorf("%s greets with %s, want %s", c.hostname, got, c.want)
		}
	}
}
