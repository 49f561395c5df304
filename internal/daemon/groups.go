package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/unixgroup"
)

// groupsEvery is how often the Unix groups are looked up again.
const groupsEvery = time.Minute

// unixGroups remembers the members of those that the config names, so that a
// directory which does not answer lifts nobody's limits. One goroutine uses it at a time.
type unixGroups struct {
	members  map[string][]string
	failing  map[string]bool
	lookedUp time.Time
}

// lookUp returns a map that nothing changes later. It logs the start of each failure.
func (g *unixGroups) lookUp(ctx context.Context, cfg *config.Config, log func(string)) map[string][]string {
	members, failing := map[string][]string{}, map[string]bool{}
	for _, name := range cfg.UnixGroups() {
		found, err := unixgroup.Members(ctx, name)
		if err != nil && !errors.Is(err, unixgroup.ErrUnknown) {
			found = g.members[name]
		}
		if members[name], failing[name] = found, err != nil; err != nil && !g.failing[name] {
			log(fmt.Sprintf("cannot list the members of unix_group %s, so its limits may miss some: %v", name, err))
		}
	}
	g.members, g.failing, g.lookedUp = members, failing, time.Now()
	return members
}

func (g *unixGroups) due() bool { return len(g.members) > 0 && time.Since(g.lookedUp) >= groupsEvery }
