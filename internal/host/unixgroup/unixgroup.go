// Package unixgroup lists the members of a Unix group. The standard library cannot,
// so it asks getent, which also knows those of a directory such as LDAP.
package unixgroup

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	timeout = 5 * time.Second
	// notFound is getent's exit status for a name that it does not know.
	notFound = 2
)

// ErrUnknown says that the host has no such group.
var ErrUnknown = errors.New("this host has no such group")

// Members returns login names in order, with those whose primary group it is.
func Members(ctx context.Context, name string) ([]string, error) {
	groups, err := getent(ctx, "group", name)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound || err == nil && len(groups) == 0 {
		return nil, ErrUnknown
	} else if err != nil {
		return nil, err
	}
	accounts, err := getent(ctx, "passwd")
	if err != nil {
		return nil, err
	}
	gid, members := groups[0][2], strings.FieldsFunc(groups[0][3], func(r rune) bool { return r == ',' })
	for _, account := range accounts {
		if account[3] == gid {
			members = append(members, account[0])
		}
	}
	slices.Sort(members)
	return slices.Compact(members), nil
}

// getent returns the fields of each entry, of which there are at least four.
func getent(ctx context.Context, database string, keys ...string) (entries [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "getent", append([]string{"--", database}, keys...)...)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("getent %s: %w", database, err)
	}
	for line := range strings.Lines(string(out)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 {
			entries = append(entries, fields)
		}
	}
	return entries, nil
}
