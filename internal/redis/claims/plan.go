package claims

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A plan is what to change in the hash, and the events to send once that is done.
type plan struct {
	changes fields
	reaped  []event.Event
}

func (p *plan) put(watcher string, r record) error {
	value, err := json.Marshal(r)
	p.changes[watcher] = string(value)
	return err
}

func (g *redisGuard) plan() (plan, error) {
	p := plan{changes: fields{}}
	for _, field := range g.invalid {
		p.changes[field] = ""
	}
	for watcher, r := range g.others.stored {
		g.planReaping(&p, watcher, r)
	}
	if !g.mustWrite() {
		return p, nil
	}
	stamp := max(time.Now().UnixMicro(), g.stamp+1, g.mine.Stamp+1)
	return p, p.put(g.watcher, record{version, stamp, g.own})
}

func (g *redisGuard) mustWrite() bool {
	age := time.Since(time.UnixMicro(g.stamp))
	switch {
	case g.mine.Version > version:
		return false
	case g.failed, len(g.own) != len(g.mine.Claims):
		return true
	case len(g.own) == 0 && !g.strict:
		// Others may not have seen the release that Redis has lost.
		return g.mine.Stamp < g.stamp && age < heartbeat
	}
	// Through JSON, times and text are compared as they were stored.
	want, _ := json.Marshal(g.own)
	have, _ := json.Marshal(g.mine.Claims)
	return g.mine.Stamp != g.stamp || age >= heartbeat || !bytes.Equal(want, have)
}

// planReaping leaves the record's stamp alone: only its watcher shows signs of life.
func (g *redisGuard) planReaping(p *plan, watcher string, r record) {
	if len(r.Claims) == 0 && time.Since(time.UnixMicro(r.Stamp)).Abs() > emptyRecordTTL {
		p.changes[watcher] = ""
		return
	}
	left := record{Version: version, Stamp: r.Stamp}
	var reaped []event.Event
	for _, c := range r.Claims {
		ended, remaining := g.others.split(otherClaim{c, watcher, r.Stamp})
		if len(remaining.UUIDs) > 0 {
			left.Claims = append(left.Claims, remaining.Claim)
		}
		if len(ended.UUIDs) > 0 {
			lease := g.others.lease(ended, g.host)
			reaped = append(reaped, foreign.Reaped(lease,
				fmt.Sprintf("freed %s: lease %s has lost its watcher and its holder", text.GPUs(lease.GPUs), lease.ID)))
		}
	}
	if len(reaped) == 0 {
		return
	}
	if p.put(watcher, left) != nil {
		p.changes[watcher] = "" // no watcher wrote a record that cannot be encoded
	}
	p.reaped = append(p.reaped, reaped...)
}
