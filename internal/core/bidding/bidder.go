package bidding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/core/waiting"
)

// vetEvery is how often the user, folder and program of an offer are looked for.
const vetEvery = 5 * time.Second

// A Bidder keeps places in this host's line for other watchers' jobs, and bids for a
// job when a place is granted GPUs.
type Bidder struct {
	out  *effect.Buffer
	line *waiting.Line
	host string
	gpus int
	skew time.Duration

	offers map[offerKey]*offer
	// placeOf holds the offer that each request is a place for. Their ids count down from -1.
	placeOf map[int64]*offer
	lastID  int64
	// open holds, by token, the bids that wait for an answer.
	open map[string]*offer
	listener
}

type offerKey struct{ owner, kind string }

// An offer is the jobs of one kind that another watcher has ready.
type offer struct {
	offerKey
	model.ReadyJobs
	// serial is the last posting that it takes into account.
	serial model.Serial
	places []int64
	bids   int
	// account is who would run it, if this host is able to. vetted is zero until that is known.
	account       *model.Account
	able, vetting bool
	vetted        time.Time
	// restsUntil is set for a while after its owner failed to answer.
	restsUntil time.Time
}

// NewBidder returns one that does not listen yet.
func NewBidder(out *effect.Buffer, line *waiting.Line, host string) *Bidder {
	return &Bidder{out: out, line: line, host: host, offers: map[offerKey]*offer{}, placeOf: map[int64]*offer{}, open: map[string]*offer{}}
}

// SetGPUs takes how many this host has.
func (b *Bidder) SetGPUs(count int) { b.gpus = count }

// SetSkew takes how far Redis's clock is ahead of this host's.
func (b *Bidder) SetSkew(skew time.Duration) { b.skew = skew }

func (b *Bidder) sorted() []*offer {
	return slices.SortedFunc(maps.Values(b.offers), func(x, y *offer) int { return cmp.Or(cmp.Compare(x.owner, y.owner), cmp.Compare(x.kind, y.kind)) })
}

// Consider takes all that the fleet offers now, by owner. It reports whether a plan
// may have waited for this.
func (b *Bidder) Consider(postings map[string]model.Posting) (first bool) {
	offered := map[offerKey]bool{}
	for owner, p := range postings {
		for _, ready := range slices.Concat(p.Offers, p.Featured) {
			if ready.Host != model.AnyHost && ready.Host != b.host || len(ready.Lacking(model.JobFeatures())) > 0 {
				continue
			}
			key := offerKey{owner, ready.Key()}
			o := cmp.Or(b.offers[key], &offer{offerKey: key})
			if p.Serial.After(o.serial) {
				o.ReadyJobs, o.serial = ready, p.Serial
			}
			b.offers[key], offered[key] = o, true
		}
	}
	for _, o := range b.sorted() {
		if offered[o.offerKey] {
			b.vet(o)
		} else {
			o.Ready = nil
			delete(b.offers, o.offerKey)
		}
		b.keepPlaces(o)
	}
	first, b.heard = !b.heard, true
	return first
}

func (b *Bidder) vet(o *offer) {
	if !o.vetting && b.out.Now().Sub(o.vetted) >= vetEvery {
		o.vetting = true
		b.out.Do(effect.Vet{Owner: o.owner, Kind: o.JobKind})
	}
}

// Vetted takes whether this host can run a kind of job, and as whom. It reports
// whether a plan may have waited for this.
func (b *Bidder) Vetted(owner string, kind model.JobKind, account *model.Account, able bool) (first bool) {
	o := b.offers[offerKey{owner, kind.Key()}]
	if o == nil {
		return false
	}
	first = o.vetted.IsZero()
	o.account, o.able, o.vetting, o.vetted = account, able, false, b.out.Now()
	b.keepPlaces(o)
	return first
}

// keepPlaces keeps a request in line for each job of an offer that this host could
// use, in the place that the job's age gives it.
func (b *Bidder) keepPlaces(o *offer) {
	var wanted []time.Time
	if o.able && o.restsUntil.IsZero() {
		unbid, room := o.Ready[min(o.bids, len(o.Ready)):], max(1, b.gpus/max(1, o.Need.GPUs))
		for _, submitted := range unbid[:min(room, len(unbid))] {
			wanted = append(wanted, submitted.Local(b.skew))
		}
	}
	// Those that have been granted GPUs are the last to go.
	granted := func(id int64) bool { r, _ := b.line.Get(id); return r.Draft != "" }
	slices.SortStableFunc(o.places, func(x, y int64) int { return model.TrueFirst(granted(x), granted(y)) })
	for _, id := range slices.Clone(o.places) {
		r, _ := b.line.Get(id)
		if i := slices.IndexFunc(wanted, r.Submitted.Equal); i >= 0 {
			wanted = slices.Delete(wanted, i, i+1)
		} else {
			b.dropPlace(o, id)
		}
	}
	for _, submitted := range wanted {
		b.lastID--
		o.places, b.placeOf[b.lastID] = append(o.places, b.lastID), o
		b.line.Add(waiting.Request{Request: placement.Request{ID: b.lastID, Submitted: submitted, Need: o.Need}, Owner: o.User})
	}
}

func (b *Bidder) dropPlace(o *offer, id int64) {
	o.places = slices.DeleteFunc(o.places, func(other int64) bool { return other == id })
	delete(b.placeOf, id)
	b.line.Remove(id)
}

// Place returns the first request that stands for an owner's jobs of a kind, if there is one.
func (b *Bidder) Place(owner string, kind model.JobKind) (int64, bool) {
	if o := b.offers[offerKey{owner, kind.Key()}]; o != nil && len(o.places) > 0 {
		return o.places[0], true
	}
	return 0, false
}

// ForAnyHost reports whether a request is a place for a job that other hosts may take too.
func (b *Bidder) ForAnyHost(id int64) bool {
	return b.placeOf[id] != nil && b.placeOf[id].Host == model.AnyHost
}

// Account returns who the job of a place would run as.
func (b *Bidder) Account(place int64) *model.Account { return b.placeOf[place].account }

// Bid offers a draft's GPUs to the owner of the jobs that a place stands for.
func (b *Bidder) Bid(place int64, draft model.Lease) {
	o := b.placeOf[place]
	b.dropPlace(o, place)
	o.bids++
	b.open[draft.ID] = o
	b.out.Do(effect.Bid{Owner: o.owner, Bid: model.Bid{Kind: o.JobKind, Token: draft.ID, GPUs: draft.GPUs, Devices: draft.UUIDs, Fraction: draft.Fraction}})
}

// Open reports whether a bid waits for its answer.
func (b *Bidder) Open(token string) bool { return b.open[token] != nil }

// A Win is a job that a bid has won, with what the Bidder knows of it.
type Win struct {
	model.JobKind
	Owner   string
	Account *model.Account
}

// Answered closes a bid that is open, and reports whether it has won a job.
func (b *Bidder) Answered(token string, award model.Award, err error) (Win, bool) {
	o := b.open[token]
	delete(b.open, token)
	o.bids--
	// After its owner's restart, an offer may be outdated with nothing yet in its place.
	if err != nil || award.Job == 0 && award.Serial.Run != o.serial.Run {
		o.restsUntil = b.out.Now().Add(CallTimeout)
	} else if b.offers[o.offerKey] == o && !o.serial.After(award.Serial) {
		o.Ready, o.serial = award.Left, award.Serial
	}
	b.keepPlaces(o)
	return Win{o.JobKind, o.owner, o.account}, err == nil && award.Job != 0
}

// Tend ends the rests that are over, and looks again for what offers lack: a folder
// or a program may have come since.
func (b *Bidder) Tend() {
	b.peek()
	for _, o := range b.sorted() {
		if b.listening {
			b.vet(o)
		}
		if b.out.Due(o.restsUntil) {
			o.restsUntil = time.Time{}
			b.keepPlaces(o)
		}
	}
}
