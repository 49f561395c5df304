package setup

import (
	"slices"
	"strings"
)

// A provider is a mail service whose settings are known. Each takes the whole
// address as the login name, and implicit TLS on port 465 or else STARTTLS.
type provider struct {
	server
	domains []string
	// password says which one it wants, and where to get it.
	password string
	// spaced is set if it shows the password with spaces that are no part of it.
	spaced bool
}

const (
	netEaseCode = "NetEase wants an authorization code, which you get when you turn on SMTP in the mailbox's settings."
	gmxPassword = "GMX wants POP3 and IMAP turned on in its settings, and with two-factor login an app password."
)

var providers = []provider{
	{server: server{"smtp.gmail.com", 587}, domains: []string{"gmail.com", "googlemail.com"}, spaced: true,
		password: "Gmail wants an app password, not your usual one. Make one at https://myaccount.google.com/apppasswords"},
	{server: server{"smtp.mail.yahoo.com", 465}, domains: []string{"yahoo.com", "ymail.com", "yahoo.co.uk", "yahoo.de", "yahoo.fr", "yahoo.ca", "yahoo.in"},
		password: "Yahoo wants an app password, not your usual one. Make one on your account's security page."},
	{server: server{"smtp.aol.com", 587}, domains: []string{"aol.com"},
		password: "AOL wants an app password, not your usual one. Make one on your account's security page."},
	{server: server{"smtp.mail.me.com", 587}, domains: []string{"icloud.com", "me.com", "mac.com"},
		password: "iCloud wants an app-specific password, not your usual one. Make one at https://account.apple.com"},
	{server: server{"smtp.fastmail.com", 465}, domains: []string{"fastmail.com", "fastmail.fm"},
		password: "Fastmail wants an app password, not your usual one. Make one in its security settings."},
	{server: server{"smtp.zoho.com", 465}, domains: []string{"zoho.com", "zohomail.com"},
		password: "Zoho wants your password, or with two-factor login an app password."},
	{server: server{"mail.gmx.com", 587}, domains: []string{"gmx.com"}, password: gmxPassword},
	{server: server{"mail.gmx.net", 587}, domains: []string{"gmx.net", "gmx.de", "gmx.at", "gmx.ch"}, password: gmxPassword},
	{server: server{"smtp.qq.com", 465}, domains: []string{"qq.com", "foxmail.com"},
		password: "QQ Mail wants an authorization code, which you get when you turn on SMTP in the mailbox's settings."},
	{server: server{"smtp.163.com", 465}, domains: []string{"163.com"}, password: netEaseCode},
	{server: server{"smtp.126.com", 465}, domains: []string{"126.com"}, password: netEaseCode},
	{server: server{"smtp.naver.com", 587}, domains: []string{"naver.com"},
		password: "Naver wants SMTP turned on in its settings, and an application password."},
	{server: server{"smtp.yandex.ru", 465}, domains: []string{"yandex.ru", "yandex.com", "ya.ru"},
		password: "Yandex wants an app password, not your usual one. Make one in your account's security settings."},
	{server: server{"smtp.mail.ru", 465}, domains: []string{"mail.ru"},
		password: "Mail.ru wants a password for external apps, not your usual one. Make one in its security settings."},
}

// microsoftDomains can get mail from gpuwatch, but their servers want OAuth to send it.
var microsoftDomains = []string{"outlook.com", "hotmail.com", "live.com", "msn.com"}

func domainOf(address string) string {
	return strings.ToLower(address[strings.LastIndexByte(address, '@')+1:])
}

// providerOf returns the zero provider for an address at none that is known.
func providerOf(address string) provider {
	p, _ := findProvider(func(p provider) bool { return slices.Contains(p.domains, domainOf(address)) })
	return p
}

// providerAt finds the one with this server, which may also host a university's mail.
func providerAt(host string) (provider, bool) {
	return findProvider(func(p provider) bool { return strings.EqualFold(p.host, host) })
}

func findProvider(match func(provider) bool) (provider, bool) {
	if i := slices.IndexFunc(providers, match); i >= 0 {
		return providers[i], true
	}
	return provider{}, false
}

// whyNoServer says why the server for an address has to be given.
func whyNoServer(address string) string {
	if slices.Contains(microsoftDomains, domainOf(address)) {
		return "Microsoft takes no password for sending, so the mail must go through another server, such as your organization's"
	}
	return "gpuwatch does not know the mail server of " + domainOf(address)
}
