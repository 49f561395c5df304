// Package events picks events from the history of one host, or of a fleet.
package events

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// A Filter picks the events that pass all of its fields. An empty field passes all.
type Filter struct {
	// Users picks what is about them or their processes, and what they asked for.
	Users []string     `json:"users,omitempty"`
	Types []event.Type `json:"types,omitempty"`
	// Jobs with no Host are those of any host.
	Jobs []model.JobRange `json:"jobs,omitempty"`
	// Since is included, and Until is not.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Match reports whether an event passes.
func (f *Filter) Match(e *event.Event) bool {
	involved := func(user string) bool {
		return e.User == user || e.By == user || slices.ContainsFunc(e.Processes, func(p event.Process) bool { return p.User == user })
	}
	about := func(r model.JobRange) bool {
		return r.From <= e.Job && e.Job <= r.To && (r.Host == "" || r.Host == e.Host)
	}
	return (len(f.Users) == 0 || slices.ContainsFunc(f.Users, involved)) &&
		(len(f.Types) == 0 || slices.Contains(f.Types, e.Type)) &&
		(len(f.Jobs) == 0 || slices.ContainsFunc(f.Jobs, about)) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}

// ParseTypes takes types such as job.failed, and families such as job.
func ParseTypes(words []string) (types []event.Type, err error) {
	for _, word := range words {
		var known []string
		before := len(types)
		for _, typ := range event.Types() {
			family, _, _ := strings.Cut(string(typ), ".")
			if known = append(known, string(typ)); word == string(typ) || strings.TrimSuffix(word, ".*") == family {
				types = append(types, typ)
			}
		}
		if len(types) == before {
			return nil, fmt.Errorf("unknown event type %q; %s", word, text.Suggest(word, known))
		}
	}
	return types, nil
}

// Read yields the events of the history in dir that pass, oldest first, and an error
// for each bad line.
func Read(dir string, f Filter) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		for record, err := range history.Read(dir, history.Query{Events: true, Since: f.Since, Until: f.Until}) {
			if err != nil && !yield(event.Event{}, err) || err == nil && f.Match(record.Event) && !yield(*record.Event, nil) {
				return
			}
		}
	}
}

// Route asks a watcher for a page of its own history.
var Route = api.Route[Filter, Page]{Name: "events", Reach: api.FleetWide}

// pageSize keeps an answer well under what one host may send to another.
const pageSize = 1000

// A Page is the first events that pass a filter.
type Page struct {
	Events []event.Event `json:"events"`
	// Next, unless zero, is the Since that gives the rest.
	Next time.Time `json:"next,omitzero"`
	// Notes name the parts of the history that could not be read.
	Notes []string `json:"notes,omitempty"`
}

// ReadPage never parts the events of one moment.
func ReadPage(dir string, f Filter) (page Page) {
	var latest time.Time
	for e, err := range Read(dir, f) {
		switch {
		case err != nil:
			page.Notes = append(page.Notes, err.Error())
			continue
		case e.Time.After(latest) && len(page.Events) >= pageSize:
			page.Next = e.Time
			return page
		case e.Time.After(latest):
			latest = e.Time
		}
		page.Events = append(page.Events, e)
	}
	return page
}

// ReadFleet returns the events of every watcher in one page, oldest first. Its Notes
// also name the hosts whose events are missing.
func ReadFleet(ctx context.Context, c api.Client, f Filter) (all Page, err error) {
	hosts, err := api.Hosts.Call(ctx, c, api.None{})
	Route.CallEach(ctx, c, hosts, f, func(h model.Host, page Page, err error) {
		for rest := f; err == nil; page, err = Route.Call(ctx, c.On(h.Watcher), rest) {
			all.Events = append(all.Events, page.Events...)
			for _, note := range page.Notes {
				all.Notes = append(all.Notes, h.Name+": "+note)
			}
			if rest.Since = page.Next; page.Next.IsZero() {
				return
			}
		}
		all.Notes = append(all.Notes, fmt.Sprintf("events of %s are left out: %v", h.Name, err))
	})
	slices.SortStableFunc(all.Events, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	return all, err
}
