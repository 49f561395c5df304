package model

import "slices"

// A feature is a flag that the first release lacked. A watcher that does not know it
// would do half of what was asked, so it is never given a request or a job that uses it.
type feature struct {
	flag string
	used func(*Terms) bool
}

// jobFeatures has an entry for each such field of Terms or of its Need.
var jobFeatures = []feature{
	{"begin", func(t *Terms) bool { return !t.Begin.IsZero() }},
	{"signal", func(t *Terms) bool { return t.Warning != Warning{} }},
	{"grace", func(t *Terms) bool { return t.Grace != 0 }},
	{"requeue", func(t *Terms) bool { return t.Requeue }},
	{"mig", func(t *Terms) bool { return t.Need.MIG != "" }},
	{"preemptible", func(t *Terms) bool { return t.Need.Preemptible }},
	{"image", func(t *Terms) bool { return t.Container != nil }},
}

// Features names those that the terms use.
func (t *Terms) Features() (flags []string) {
	for _, f := range jobFeatures {
		if f.used(t) {
			flags = append(flags, f.flag)
		}
	}
	return flags
}

// Features names those that the request uses.
func (r *SubmitRequest) Features() []string {
	return slices.Concat(r.Terms.Features(), flagIf(len(r.AnyParents) > 0, "after-any"))
}

// Features names those that the request uses.
func (r *AcquireRequest) Features() []string {
	flags := (&Terms{Need: r.Need}).Features()
	if len(r.Notify) > 0 {
		flags = append(flags, "notify")
	}
	return flags
}

// Features names those that the request uses.
func (r *AlertRequest) Features() []string {
	if r.Process != nil {
		return []string{"pid"}
	}
	return nil
}

// Features names those that the request uses.
func (r *DrainRequest) Features() []string {
	if r.CPUJobs {
		return []string{"cpu-jobs"}
	}
	return nil
}

// Features names those that the request uses.
func (r *QueueRequest) Features() []string {
	return slices.Concat(flagIf(r.User != "", "user"), flagIf(r.Mine, "mine"), flagIf(len(r.States) > 0, "state"))
}

// Features names those that the request uses. The first release adds all failed jobs to those named.
func (r *JobsRequest) Features() []string {
	return slices.Concat(flagIf(r.All, "all"), flagIf(r.Failed && len(r.Jobs) > 0, "failed=JOB"))
}

func flagIf(used bool, flag string) []string {
	if used {
		return []string{flag}
	}
	return nil
}

// JobFeatures names all that this release can run a job with.
func JobFeatures() (flags []string) {
	for _, f := range jobFeatures {
		flags = append(flags, f.flag)
	}
	return flags
}

// Lacking returns the features of a kind of job that are not among those known.
func (k JobKind) Lacking(known []string) []string {
	return slices.DeleteFunc(slices.Clone(k.Features), func(flag string) bool { return slices.Contains(known, flag) })
}
