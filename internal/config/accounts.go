package config

import (
	"errors"
	"os/user"
	"slices"
)

// An account is the name of a user or a Unix group that has limits, and where it stands.
type account struct {
	name    string
	isGroup bool
	place   place
}

// UnixGroups returns the names of those that the config's groups stand for, in order.
func (c *Config) UnixGroups() (names []string) {
	for _, g := range c.Groups {
		if g.UnixGroup != "" {
			names = append(names, g.UnixGroup)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// UnknownAccounts returns a warning for each user or Unix group that has limits, and that
// this host does not know. That is no error, because one config may serve several hosts.
func (c *Config) UnknownAccounts() []string {
	found := findings{file: c.findings.file}
	for _, a := range c.findings.accounts {
		if a.isGroup {
			if _, err := user.LookupGroup(a.name); errors.As(err, new(user.UnknownGroupError)) {
				found.warnf(a.place, "this host has no group %q, so these limits do not apply to its members; check the spelling", a.name)
			}
		} else if _, err := user.Lookup(a.name); errors.As(err, new(user.UnknownUserError)) {
			found.warnf(a.place, "this host has no user %q; check the spelling of the login name", a.name)
		}
	}
	return found.lines(found.warnings, "warning: ")
}
