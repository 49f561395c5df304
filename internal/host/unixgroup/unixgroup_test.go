package unixgroup_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/unixgroup"
)

func TestThisHostsGroups(t *testing.T) {
	if members, err := unixgroup.Members(t.Context(), "root"); !slices.Contains(members, "root") {
		t.Errorf("root's primary group has %q, %v", members, err)
	}
	for _, name := range []string{"no-such-group", "--help"} {
		if _, err := unixgroup.Members(t.Context(), name); !errors.Is(err, unixgroup.ErrUnknown) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestListedAndPrimaryMembersCountOnce(t *testing.T) {
	dir := t.TempDir()
	script := `#!/bin/sh
case $2 in
group) echo vision:x:50:carol,bob ;;
passwd) printf 'alice:x:1:50::/:\nbob:x:2:50::/:\ndave:x:50:3::/:\n' ;;
esac`
	if err := os.WriteFile(filepath.Join(dir, "getent"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	if members, err := unixgroup.Members(t.Context(), "vision"); !slices.Equal(members, []string{"alice", "bob", "carol"}) {
		t.Errorf("got %q, %v", members, err)
	}
}
