package watcher

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

const (
	// mostOffers is how many kinds of job a watcher posts at once.
	mostOffers = 256
	// mostOffered is how many jobs of an offer are listed. A host that can use more
	// hears of them with each one that it wins.
	mostOffered = 16
)

// An offer is all that decides whether a host can run a job. Jobs that agree in
// it are offered as one, and the owner picks which of them a bid gets.
type offer struct {
	model.Offer
	User    model.User `json:"user"`
	Need    model.Need `json:"need"`
	Program model.Raw  `json:"program"`
	// Sweep is set if it has a --max-running.
	Sweep int64 `json:"sweep,omitempty"`
}

func offerOf(j *job) offer {
	b := j.batch
	o := offer{Offer: *b.Offer, User: b.User, Need: b.Need, Program: j.Args[0]}
	o.NotHere = ""
	if b.MaxRunning > 0 {
		o.Sweep = b.ID
	}
	return o
}

func (o offer) key() string {
	data, _ := json.Marshal(o) // it has been stored as JSON
	return string(data)
}

// A posting is an owner's offers.
type posting struct {
	Serial serial  `json:"serial"`
	Offers []stock `json:"offers"`
}

// A serial numbers an owner's postings. A posting and the answer to a bid may
// overtake each other, and it tells which of them knows better.
type serial struct {
	Run    string `json:"run"`
	Number int64  `json:"number"`
}

func (s serial) after(other serial) bool { return s.Run != other.Run || s.Number > other.Number }

// A stock is an offer, with the jobs of it that could start now.
type stock struct {
	offer
	Ready []moment `json:"ready"`
	// serial is the last posting that it takes into account.
	serial serial
}

// A moment is when a job was submitted, in microseconds on Redis's clock. A host
// whose own clock is wrong thus neither gains nor loses places in others' lines.
type moment int64

func momentOf(t time.Time, skew time.Duration) moment { return moment(t.Add(skew).UnixMicro()) }
func (m moment) local(skew time.Duration) time.Time   { return time.UnixMicro(int64(m)).Add(-skew) }

// An owner is a member's side as one whose jobs others may run.
type owner struct {
	lines  map[string]*line
	lineOf map[*job]*line
	// posted is the fewest jobs of each posted offer that a host may believe in.
	posted map[string]int
	// changed is set if a job has moved since the lines were compared with the
	// posting, and dated if one has since that was made.
	changed, dated bool
	serial         serial
	skew           time.Duration
	doubts         map[string]*doubt
}

// A line is the ready jobs of one offer, oldest first.
type line struct {
	offer
	key  string
	jobs []*job
}

func newOwner() owner {
	return owner{
		lines: map[string]*line{}, lineOf: map[*job]*line{}, doubts: map[string]*doubt{},
		serial: serial{Run: event.NewID()},
	}
}

// offer puts a job among those that other hosts may have, or takes it out.
func (m *member) offer(j *job, ready bool) {
	if m == nil || j.batch.Offer == nil {
		return
	}
	o := &m.owner
	o.changed, o.dated = true, true
	l := o.lineOf[j]
	if ready == (l != nil) {
		return
	}
	if ready {
		offer := offerOf(j)
		key := offer.key()
		l = cmp.Or(o.lines[key], &line{offer: offer, key: key})
	}
	i, _ := slices.BinarySearchFunc(l.jobs, j.ID, func(other *job, id int64) int { return cmp.Compare(other.ID, id) })
	delete(o.lineOf, j)
	switch {
	case ready:
		l.jobs, o.lines[l.key], o.lineOf[j] = slices.Insert(l.jobs, i, j), l, l
	case len(l.jobs) == 1:
		delete(o.lines, l.key)
	case i == 0:
		l.jobs = l.jobs[1:] // the usual case, at no cost however long the line
	default:
		l.jobs = slices.Delete(l.jobs, i, i+1)
	}
}

// allowance returns how many more jobs of a line --max-running and the quota let
// start, and if none, why.
func (m *member) allowance(l *line) (count int, limit string) {
	w := m.w
	count = len(l.jobs)
	if most := l.jobs[0].batch.MaxRunning; most > 0 {
		count = min(count, most-w.groupRunning()[l.Sweep])
		if count <= 0 {
			return 0, fmt.Sprintf("its sweep is at --max-running %d", most)
		}
	}
	if quota := w.cfg.Queue.MaxGPUsPerUser; quota > 0 && l.Need.GPUs > 0 {
		held := w.heldBy(l.User.Name)
		count = min(count, (quota-held)/l.Need.GPUs)
		if count <= 0 {
			return 0, fmt.Sprintf("quota: %s holds %s in the fleet, max_gpus_per_user is %d", l.User.Name, text.Count(held, "GPU"), quota)
		}
	}
	return count, ""
}

// withheld says why a job that is ready is offered to no host, if it is not.
func (m *member) withheld(j *job) (limit string) {
	if m != nil && m.owner.lineOf[j] != nil {
		_, limit = m.allowance(m.owner.lineOf[j])
	}
	return limit
}

// ready lists the first jobs of a line that may start. The line may be nil.
func (m *member) ready(l *line) (moments []moment) {
	if l == nil {
		return nil
	}
	count, _ := m.allowance(l)
	for _, j := range l.jobs[:min(count, mostOffered)] {
		moments = append(moments, momentOf(j.batch.Submitted, m.owner.skew))
	}
	return moments
}

// believed notes that a host has been told how many jobs of an offer are left, so
// that any more are news.
func (o *owner) believed(key string, left int) {
	if posted, ok := o.posted[key]; ok {
		o.posted[key], o.changed = min(posted, left), true
	}
}

// postOffers publishes at once what a host with room must know: that there is
// more, or nothing. That there is less can wait for the chores.
func (m *member) postOffers(chores bool) {
	o := &m.owner
	if !o.changed && !chores {
		return
	}
	if skew := m.node.Skew(); skew != o.skew {
		o.skew, o.dated = skew, true
	}
	byOrder := func(a, b *line) int {
		return cmp.Or(cmp.Compare(b.Need.Priority, a.Need.Priority), cmp.Compare(a.jobs[0].ID, b.jobs[0].ID))
	}
	var offers []stock
	counts, news := map[string]int{}, false
	for _, l := range slices.SortedFunc(maps.Values(o.lines), byOrder) {
		if ready := m.ready(l); len(ready) > 0 && len(offers) < mostOffers {
			offers = append(offers, stock{offer: l.offer, Ready: ready})
			counts[l.key], news = len(ready), news || len(ready) > o.posted[l.key]
		}
	}
	o.changed = false
	if !news && len(counts) == len(o.posted) && (!chores || !o.dated) {
		return
	}
	o.serial.Number++
	o.posted, o.dated = counts, false
	var data []byte
	if len(offers) > 0 {
		data, _ = json.Marshal(posting{o.serial, offers})
	}
	m.node.Post(data)
}
