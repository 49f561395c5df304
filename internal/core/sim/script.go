package sim

// A script has one command on each line: "[WATCHER:] VERB [WORD…] [KEY=VALUE…] [&]".
// With no watcher named it is the first. After a command the world settles, which takes
// no time, unless the line ends with &. Quote a value with ' if it has spaces.
//
// Set-up, before any other command:
//
//	host NAME gpus=N [fleet] [machine=NAME]  a watcher; with machine, beside another one
//	config KEY: YAML                         a line of every watcher's config; later it is reloaded
//	rule YAML                                a rule of it
//
// Requests, each with user=NAME, which is alice unless set:
//
//	submit NEED [count=N after=JOBS retries=N max-running=N notify host=NAME stubborn terms=JSON]
//	       [name=NAME param=NAME=A,B after-any=JOBS signal=NAME before=D grace=D requeue preemptible begin=TIME]
//	acquire NEED [no-wait timeout=D holder=PROCESS]    run PROCESS NEED [stubborn notify]
//	cancel|pause|resume|retry JOBS [force failed]      release|renew [gpu-ids=A,B all ttl=D]
//	edit JOBS NEED [retry after=JOBS max-running=N terms=JSON]       show JOB
//	drain|undrain [gpu-ids=A,B cpu-jobs]               alert when=… [gpus=N reserve=D keep fleet], cancel-alert ID
//	alert pid=PROCESS [idle=D keep]
//	book at=TIME [for=D gpus=N gpu-ids=A,B users=A,B weeks=N drain], cancel-booking ID, bookings
//	queue [all], leases, why JOB|RULE, count JOBS, forecast [gpus=N]
//	buttons, answer [release]                          those of the latest message; a press on a warning
//
// NEED is any of gpus=N gpu-ids=A,B mig=PROFILE time=D memory=MIB share when=… priority=N need=JSON.
//
// The world:
//
//	wait D                    time passes             stall D    it passes while nothing runs
//	exit JOB|PROCESS [code=N]                         process NAME gpu-ids=A,B [idle stubborn user=NAME]
//	stray JOB gpu-ids=A,B     a job moves to others   kill-supervisor JOB|hold
//	work PROCESS [idle]       it computes again, or stops
//	container JOB gpu-ids=A,B [user=NAME]             a daemon starts a process for a job
//	crash [after=N]           after N writes and effects     start, restart, stop, reboot
//	disk|folders|driver|mail|redis down|up     redis lossy|empty     gpu INDEX lost|ok|xid=N
//	gpu INDEX split=PROFILES  new MIG instances, or none; process and stray then take slot=N
//	log JOB text=TEXT         a job prints TEXT, which has the escapes of a Go string
//	notice TYPE message=TEXT [host=NAME]              a worker reports an event
//	shuffle SEED              tasks run in a random order    step N   N tasks run
//	heal                      mends all, ends all work, and checks how it ended
//
// In a transcript, each command is followed by what it printed, indented.

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// A command is one line of a script.
type command struct {
	*watcher
	// rest is all after the verb, and words those of its parts that have no =.
	rest    string
	words   []string
	options map[string]string
}

type badScript struct{ error }

var wordPattern = regexp.MustCompile(`(?:[^\s']|'[^']*')+`)

// Do runs one line of a script, and returns what it printed. The error is a *Broken
// if a check has failed.
func (w *World) Do(line string) (output []string, err error) {
	defer func() {
		output = effect.Take(&w.output)
		switch failure := recover().(type) {
		case nil:
		case *Broken:
			err = failure
		case badScript:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	line, unsettled := strings.CutSuffix(strings.TrimSpace(line), " &")
	name, c := w.parse(line)
	switch setUp, isSetUp := setUpVerbs[name]; {
	case isSetUp:
		setUp(w, c)
	case requestVerbs[name] != nil:
		if w.startAll(); c.up() {
			requestVerbs[name](c)
		} else {
			w.printf("no watcher is running")
		}
	case worldVerbs[name] != nil:
		w.startAll()
		worldVerbs[name](c)
	default:
		return nil, fmt.Errorf("there is no command %q", name)
	}
	if !unsettled {
		w.settle()
	}
	return nil, nil
}

func (w *World) parse(line string) (verb string, c *command) {
	c = &command{options: map[string]string{}}
	if len(w.watchers) > 0 {
		c.watcher = w.watchers[0]
	}
	verb, c.rest, _ = strings.Cut(line, " ")
	if name, ok := strings.CutSuffix(verb, ":"); ok {
		c.watcher = w.watcherNamed(name)
		verb, c.rest, _ = strings.Cut(c.rest, " ")
	}
	for _, word := range wordPattern.FindAllString(c.rest, -1) {
		key, value, isOption := strings.Cut(word, "=")
		if c.options[key] = strings.Trim(value, "'"); !isOption {
			c.words = append(c.words, word)
		}
	}
	return verb, c
}

func (w *World) watcherNamed(name string) *watcher {
	for _, x := range w.watchers {
		if x.id == name {
			return x
		}
	}
	panic(badScript{fmt.Errorf("there is no watcher %q", name)})
}

func check(err error) {
	if err != nil {
		panic(badScript{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (c *command) word() string {
	if len(c.words) == 0 {
		check(errors.New("a word is missing after the command"))
	}
	return c.words[0]
}

func (c *command) has(key string) bool {
	_, given := c.options[key]
	return given
}

func (c *command) number(key string, unlessGiven int) int {
	if !c.has(key) {
		return unlessGiven
	}
	return must(strconv.Atoi(c.options[key]))
}

func (c *command) duration(key string) time.Duration {
	if !c.has(key) {
		return 0
	}
	return must(units.ParseDuration(c.options[key]))
}

func (c *command) indices() (indices []int) {
	for word := range strings.FieldsFuncSeq(c.options["gpu-ids"], isComma) {
		indices = append(indices, must(strconv.Atoi(word)))
	}
	return indices
}

func isComma(r rune) bool { return r == ',' }

// overlay sets any fields of a request that an option gives as JSON.
func overlay[T any](c *command, key string, request *T) {
	if c.has(key) {
		decoder := json.NewDecoder(strings.NewReader(c.options[key]))
		decoder.DisallowUnknownFields()
		check(decoder.Decode(request))
	}
}

// jobRanges reads "1,4-6".
func jobRanges(list string) (ranges []model.JobRange) {
	for word := range strings.FieldsFuncSeq(list, isComma) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		ranges = append(ranges, model.JobRange{From: must(strconv.ParseInt(from, 10, 64)), To: must(strconv.ParseInt(to, 10, 64))})
	}
	return ranges
}

// Transcribe runs a script, and returns it with what each command printed in place of
// its indented lines. After an error it returns the part up to there.
func (w *World) Transcribe(script string) (string, error) {
	var transcript strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		transcript.WriteString(line)
		if line == "\n" || strings.HasPrefix(line, "#") {
			continue
		}
		output, err := w.Do(line)
		for _, printed := range output {
			transcript.WriteString("  " + strings.ReplaceAll(printed, "\n", "\n  ") + "\n")
		}
		if err != nil {
			return transcript.String(), err
		}
	}
	return transcript.String(), nil
}
