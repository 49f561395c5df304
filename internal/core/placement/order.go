package placement

// advance is the use, in GPU-seconds, that a GPU counts for from the moment it
// is granted. Without it, of two users with about equal use, one would get
// every GPU that is free at one instant.
const advance = 60

// A turn is one user's position in a walk.
type turn struct {
	slot
	use   float64
	lines heap[*line]
	// frontier holds the requests that could be this user's next: those whose
	// parents, in the heap of lines or of their line, have been visited.
	frontier heap[visit]
}

func (t *turn) before(other *turn) bool {
	a, b := t.frontier[0], other.frontier[0]
	if a.Need.Preemptible == b.Need.Preemptible && a.Need.Priority == b.Need.Priority && t.use != other.use {
		return t.use < other.use
	}
	return a.before(b)
}

// A visit is an entry in a frontier, where it must not forget its real slot.
type visit struct{ *entry }

func (v visit) before(other visit) bool { return v.entry.before(other.entry) }
func (visit) moved(int)                 {}

// A step is what a walk is to do after a request.
type step int

const (
	served   step = iota // charge its user, and go on
	skipLine             // go on without the rest of its line
	stop
)

// walk shows the users' requests to serve, in order, and touches only those
// that it shows. use gives a user's standing at the start.
func (r linesByUser) walk(use func(user string) float64, serve func(*entry) step) {
	var turns heap[*turn]
	for user, lines := range r {
		turns.push(&turn{use: use(user), lines: lines, frontier: heap[visit]{{lines[0].entries[0]}}})
	}
	skipped := map[*line]bool{}
	for len(turns) > 0 {
		t := turns[0]
		e := t.frontier.remove(0).entry
		if e.at == 0 {
			for _, l := range t.lines.children(e.line.at) {
				t.frontier.push(visit{l.entries[0]})
			}
		}
		if !skipped[e.line] {
			switch serve(e) {
			case served:
				t.use += advance * float64(e.Need.GPUs)
				for _, next := range e.line.entries.children(e.at) {
					t.frontier.push(visit{next})
				}
			case skipLine:
				skipped[e.line] = true
			case stop:
				return
			}
		}
		if len(t.frontier) == 0 {
			turns.remove(0)
		} else {
			turns.fix(0)
		}
	}
}
