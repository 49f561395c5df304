package repair

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/store"
)

// A state holds the tables that must agree with each other. All others are
// copied as they are.
type state struct {
	remains     *store.Remains
	counters    table[map[string]json.RawMessage] // keeps the fields that are not repair's business
	submissions table[model.Submission]
	settings    table[json.RawMessage]
	jobs        table[model.Job]
	leases      table[model.Lease]
	gpus        table[gpu]
	alerts      table[model.Alert]
	reaps       table[model.Reap]

	// findings say what became of each job that was touched.
	findings map[int64]finding
}

type gpu struct {
	Index int `json:"index"`
}

func load(r *store.Remains) *state {
	s := &state{remains: r, findings: map[int64]finding{}}
	s.counters.load(r, "vitals")
	s.submissions.load(r, "submissions")
	s.settings.load(r, "settings")
	s.jobs.load(r, "jobs")
	s.leases.load(r, "leases")
	s.gpus.load(r, "gpus")
	s.alerts.load(r, "alerts")
	s.reaps.load(r, "reaps")
	// Format version 1 has no checksums, so an id may have changed unnoticed.
	s.submissions.dropIf(r, func(key string, v *model.Submission) bool { return key != number(v.ID) })
	s.jobs.dropIf(r, func(key string, v *model.Job) bool {
		return key != number(v.ID) || v.Submission > v.ID || v.ID-v.Submission > maxSweep || !slices.Contains(model.States(), v.State)
	})
	s.leases.dropIf(r, func(key string, v *model.Lease) bool { return key != v.ID || len(v.GPUs) != len(v.UUIDs) })
	return s
}

func (s *state) save() (changed bool, err error) {
	for _, save := range []func(*store.Remains) (bool, error){
		s.counters.save, s.submissions.save, s.settings.save, s.jobs.save, s.leases.save, s.gpus.save, s.alerts.save, s.reaps.save,
	} {
		tableChanged, tableErr := save(s.remains)
		changed, err = changed || tableChanged, errors.Join(err, tableErr)
	}
	return changed, err
}

// number is the key of a job, a submission or its setting.
func number(id int64) string { return fmt.Sprintf("%012d", id) }

// raise sets one of the watcher's counters to at least this.
func (s *state) raise(counter string, least int64) {
	if s.counter(counter) >= least {
		return
	}
	counters := map[string]json.RawMessage{}
	if stored := s.counters.records["only"]; stored != nil {
		maps.Copy(counters, *stored)
	}
	counters[counter] = fmt.Append(nil, least)
	s.counters.records["only"] = &counters
}

func (s *state) counter(name string) (value int64) {
	if counters := s.counters.records["only"]; counters != nil {
		_ = json.Unmarshal((*counters)[name], &value) // zero if it is not there
	}
	return value
}

// A table is one of the store's, decoded.
type table[T any] struct {
	name    string
	records map[string]*T
	stale   map[string]bool
	// loaded is each record as it was encoded at first. One that is unchanged keeps its stored bytes.
	loaded map[string][]byte
}

func (t *table[T]) load(r *store.Remains, name string) {
	*t = table[T]{name, map[string]*T{}, map[string]bool{}, map[string][]byte{}}
	for key, data := range r.Tables[name] {
		record := new(T)
		err := json.Unmarshal(data, record)
		if err == nil {
			t.loaded[key], err = json.Marshal(record)
		}
		if err != nil {
			r.Missing[name]++
			continue
		}
		t.records[key] = record
	}
	for _, key := range r.Doubtful[name] {
		t.stale[key] = true
	}
}

func (t *table[T]) dropIf(r *store.Remains, unusable func(key string, record *T) bool) {
	before := len(t.records)
	if maps.DeleteFunc(t.records, unusable); len(t.records) < before {
		r.Missing[t.name] += before - len(t.records)
	}
}

// sorted returns the records in the order of their keys.
func (t *table[T]) sorted() []*T {
	var records []*T
	for _, key := range slices.Sorted(maps.Keys(t.records)) {
		records = append(records, t.records[key])
	}
	return records
}

func (t *table[T]) save(r *store.Remains) (changed bool, err error) {
	old, saved := r.Tables[t.name], map[string][]byte{}
	for key, record := range t.records {
		if saved[key], err = json.Marshal(record); err != nil {
			return false, fmt.Errorf("encoding %s/%s: %w", t.name, key, err)
		}
		if bytes.Equal(saved[key], t.loaded[key]) {
			saved[key] = old[key]
		}
	}
	r.Tables[t.name] = saved
	return !maps.EqualFunc(old, saved, bytes.Equal), nil
}
