package pool

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

const (
	version = 1
	// infoField is the field that gpuwatch adds to a holder's hash.
	infoField = "GPUWATCH"
	// timeLayout is the script's, in local time.
	timeLayout = "2006-01-02 15:04:05"
)

// A state is the pool at one moment. GPUs are the strings that the lists hold.
type state struct {
	initialized bool
	// managed and idle are in Redis's order: the last is taken first.
	managed, idle []string
	entries       map[string]entry
	// waiters are the commands that wait in --get, by their request's token.
	waiters map[string]waiter
	// broken is set if one of the pool's keys has the wrong type.
	broken error
}

// An entry is the hash that names a GPU's holder. It is zero if there is none.
type entry struct {
	pid, time string
	info      holderInfo
	// rawInfo is info as stored.
	rawInfo string
}

// A holderInfo is what gpuwatch knows of a holder beyond what the script records.
// It is that of a --get, with Request and Holder, or that of watchers, with Leases.
type holderInfo struct {
	Version int            `json:"version"`
	Request string         `json:"request,omitempty"`
	Holder  proc.ID        `json:"holder,omitzero"`
	Leases  []watcherLease `json:"leases,omitempty"`
}

// A watcherLease is a watcher's lease on one GPU of the pool.
type watcherLease struct {
	Watcher string      `json:"watcher"`
	Claim   guard.Claim `json:"claim"`
}

// A waiter is a blocked --get. Redis moves the GPU that it is given to a list of
// its own, so a waiter that dies before it names the holder can be undone.
type waiter struct {
	Version int     `json:"version"`
	Process proc.ID `json:"process"`
	given   []string
}

// parseState reads the rows of stateScript, each a kind, a name and values.
func parseState(rows [][]string) *state {
	s := &state{entries: map[string]entry{}, waiters: map[string]waiter{}}
	for _, row := range rows {
		switch kind, name, values := row[0], row[1], row[2:]; kind {
		case "init":
			s.initialized = true
		case "managed":
			s.managed = values
		case "idle":
			s.idle = values
		case "entry":
			s.entries[name] = parseEntry(values[0], values[1], values[2])
		case "waiter":
			var w waiter
			_ = json.Unmarshal([]byte(values[0]), &w) // an invalid record names no living process, so it is removed
			w.given = values[1:]
			s.waiters[name] = w
		case "broken":
			s.broken = fmt.Errorf("the Redis key %s has the wrong type; set the pool up again with --force", foreign.Text(name))
		}
	}
	return s
}

// parseEntry ignores a holderInfo that is invalid, or that the script has left
// behind while naming a holder of its own.
func parseEntry(pid, time, rawInfo string) entry {
	e := entry{pid: pid, time: time, rawInfo: rawInfo}
	err := json.Unmarshal([]byte(rawInfo), &e.info)
	if err == nil {
		_, err = json.Marshal(e.info) // a time in the zone +24:00 can be read, but not written back
	}
	switch {
	case e.info.Version > version:
		e.info = holderInfo{Version: e.info.Version}
	case err != nil, pid != e.info.pid():
		e.info = holderInfo{}
	}
	return e
}

// pid is the PID field that goes with m. A watcher's entry has none, so
// that the script's purge leaves it alone.
func (m holderInfo) pid() string {
	if m.Request == "" {
		return ""
	}
	return strconv.Itoa(m.Holder.PID)
}

// newer returns an error for an entry that a later gpuwatch wrote.
func (e entry) newer(gpu string) error {
	if e.info.Version <= version {
		return nil
	}
	return fmt.Errorf("the pool's entry for GPU %s has format version %d, and this gpuwatch reads only %d; upgrade it",
		foreign.Text(gpu), e.info.Version, version)
}

// holder returns the process that an entry names, if it names one. Of the
// script's holders only the PID is known, so that is whoever has it now.
func (e entry) holder() (id proc.ID, named, alive bool) {
	pid, err := strconv.Atoi(e.pid)
	switch {
	case err != nil || pid <= 0 || e.info.Version > version:
		return id, false, false
	case e.info.Request != "":
		return e.info.Holder, true, e.info.Holder.Alive()
	}
	id, alive = foreign.Find(pid)
	return id, true, alive
}

func (s *state) isManaged(gpu string) bool { return slices.Contains(s.managed, gpu) }
func (s *state) isIdle(gpu string) bool    { return slices.Contains(s.idle, gpu) }

// active returns the managed GPUs that are taken, sorted as text.
func (s *state) active() []string {
	return slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(s.managed)), s.isIdle))
}

// ids lists GPUs as the script does: sorted as text.
func ids(gpus []string) string {
	shown := slices.Sorted(slices.Values(gpus))
	for i, gpu := range shown {
		shown[i] = foreign.Text(gpu)
	}
	return strings.Join(shown, ",")
}

// isGivenToWaiter reports whether a waiter has been given the GPU, and is about to name its holder.
func (s *state) isGivenToWaiter(gpu string) bool {
	for _, w := range s.waiters {
		if slices.Contains(w.given, gpu) {
			return true
		}
	}
	return false
}

func (e entry) same(other entry) bool {
	return e.pid == other.pid && e.time == other.time && e.rawInfo == other.rawInfo
}
