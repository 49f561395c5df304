package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A gist is how a subject stands, as far as its rule cares. It is stored.
type gist struct {
	State gistState `json:"state,omitempty"`
	// Window is how far back the reading goes that shows it unused.
	Window time.Duration `json:"window_ns,omitempty"`
	// Readings words the labelled fields that the rule reads: "the temperature is 91°C".
	// For a GPU that is unfit it says why.
	Readings string `json:"readings,omitempty"`
}

type gistState string

const (
	gistFree       gistState = "free"
	gistUnfit      gistState = "unfit"
	gistInUse      gistState = "in_use"
	gistUnused     gistState = "unused"
	gistLittleUsed gistState = "little_used"
	gistGone       gistState = "gone"
	// gistMoved is that of a process which has left this GPU, and is still on another.
	gistMoved gistState = "moved"
)

// Utilization from lightUse on is work, and from realUse on more than a little.
const lightUse, realUse = 6, 21

var (
	memoryFields = []string{"memory_free", "memory_used", "memory_ratio"}
	useFields    = []string{"idle", "util", "leased", "processes", "outsiders", "users", "since_outsider"}
)

func (r *runner) reads(fields []string) bool {
	return slices.ContainsFunc(r.expr.operands, func(o *operand) bool { return o.field != nil && slices.Contains(fields, o.field.name) })
}

func (r *runner) gist(row *row) (g gist) {
	var readings []string
	for _, o := range r.expr.operands {
		if o.field != nil && o.field.label != "" {
			if v := o.field.read(&row.source); v.lack == "" {
				readings = append(readings, o.field.label+" is "+v.format(o.field.kind))
			}
		}
	}
	g.Readings = strings.Join(slices.Compact(readings), ", ")
	holds := r.expr.eval(row) == True
	switch aboutUse := r.reads(useFields) || r.reads(memoryFields); {
	case r.each != GPU:
		g.State, g.Window = r.use(row, holds)
	case row.gpu.Unfit() != "":
		g.State, g.Readings = gistUnfit, row.gpu.Unfit()
	case aboutUse && row.free():
		g.State = gistFree
	case aboutUse && !holds && row.taken():
		g.State = gistInUse
	case holds && row.taken() && !r.reads(memoryFields):
		g.State, g.Window = r.use(row, holds)
	}
	return g
}

// use tries the condition with other values of the fields that measure work. If work
// would end it, it is about a subject that does none.
func (r *runner) use(row *row, holds bool) (state gistState, window time.Duration) {
	for _, o := range r.expr.operands {
		if o.field == nil || o.window != nil && o.window.function == "min_over" {
			continue
		}
		light, full := float64(lightUse), float64(realUse)
		switch name := o.field.name; {
		case name == "processes" && r.each == Lease:
			light, full = 1, 1
		case name != "util" && name != "gpu.util":
			continue
		}
		now := row.value(o)
		holdsAt := func(n float64) bool {
			row.set(o, number(n))
			defer row.set(o, now)
			return r.expr.eval(row) == True
		}
		switch {
		case now.lack != "":
			continue
		case !holds && holdsAt(0):
			return gistInUse, 0
		case holds && now.number < light && !holdsAt(light):
			state = gistUnused
		case holds && now.number < full && !holdsAt(full):
			state = gistLittleUsed
		default:
			continue
		}
		if o.window != nil {
			window = o.window.span
		}
		return state, window
	}
	return "", 0
}

// taken reports whether a lease or a process is on a GPU.
func (s *source) taken() bool {
	return s.snapshot.Leased(s.gpu.Index) || slices.ContainsFunc(s.gpu.Processes, func(p sampler.Process) bool { return p.Occupies() })
}

// free is more lenient than idle about what a driver leaves in an empty card's memory.
func (s *source) free() bool {
	ratio, util := s.memoryRatio(), utilization(s.gpu)
	return s.idle().equal(boolean(true)) || !s.taken() && ratio.lack == "" && ratio.number < 0.05 && util.lack == "" && util.number < lightUse
}
