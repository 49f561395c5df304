package logs

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A gpustatReader reads what gpustat prints, with any of its flags:
//
//	gpu01         Mon Mar  2 09:00:00 2026  550.54.15
//	[0] RTX A5000 | 71°C,  40 %,  50 % (E: 0 %  D: 0 %),  200 / 230 W | 9010 / 24564 MB | alice:python/4242(9000M)
//	 └─ 4242 ( 100%, 2GB): python train.py
type gpustatReader struct {
	printedText
	host, driver string // of the latest header, until a sample uses them

	sample    *sampler.Snapshot // being read; nil if it has no time
	lastIndex int               // of its latest GPU, or maxGPUs between samples
	detailed  []sampler.Process // that GPU's processes which may still get a line of their own
	processes int               // in the sample
	noUsers   bool              // the names are those of programs, as with -c alone
}

func findGpustatText(f *file, head []line) (match, error) {
	samples, last := 0, maxGPUs
	for _, l := range head {
		if index, _, ok := cutGpustatIndex(l.text); ok && bytes.Contains(l.text, []byte(" MB")) {
			if index <= last {
				samples++
			}
			last = index
		}
	}
	return printedMatch(&gpustatReader{printedText: printedText{file: f}, lastIndex: maxGPUs}, samples), nil
}

func cutGpustatIndex(line []byte) (index int, rest []byte, ok bool) {
	line, opened := bytes.CutPrefix(bytes.TrimSpace(line), []byte("["))
	index, width := digits(line)
	rest, closed := bytes.CutPrefix(line[width:], []byte("] "))
	return index, rest, opened && closed && width > 0 && index < maxGPUs && bytes.ContainsRune(rest, '|')
}

func (r *gpustatReader) next() *sampler.Snapshot {
	for line, ok := r.nextLine(); ok; line, ok = r.nextLine() {
		index, rest, isGPU := cutGpustatIndex(line)
		if !isGPU {
			if !r.readDetails(line) && (r.readHeader(string(line)) || r.keepTime(line)) {
				r.lastIndex = maxGPUs
			}
			continue
		}
		var done *sampler.Snapshot
		if index <= r.lastIndex {
			done = r.finish()
			r.begin()
		}
		if r.lastIndex, r.detailed = index, nil; r.sample != nil {
			if err := r.readGPU(index, string(rest)); err != nil {
				r.skipLine(r.lines.number, err)
			}
		}
		if done != nil {
			return done
		}
	}
	return r.finish()
}

func (r *gpustatReader) begin() {
	if t, err := r.takeTime(); err != nil {
		r.skipLine(r.lines.number, err)
	} else {
		r.sample = &sampler.Snapshot{Time: t, Host: r.host, Driver: sampler.Text(r.driver), ReserveInUsed: true}
	}
	r.host, r.driver, r.processes = "", "", 0
}

// finish returns the sample that was being read, if it has a GPU.
func (r *gpustatReader) finish() *sampler.Snapshot {
	s := r.sample
	if r.sample = nil; s == nil || len(s.GPUs) == 0 {
		return nil
	}
	for i := range s.GPUs {
		for j := range s.GPUs[i].Processes {
			r.classify(&s.GPUs[i].Processes[j])
		}
	}
	return s
}

// classify decides what a name that stands alone is, and whether its process only draws.
func (r *gpustatReader) classify(p *sampler.Process) {
	const minComputeMemory = 50 // a CUDA program takes more MiB
	user, command := string(p.User), string(p.Command)
	if r.noUsers && (command == "" || command == user) {
		user, command = "", user
	}
	*p = newProcess(p.PID, user, command, p.Memory)
	memory, known := p.Memory.Get()
	if command == "" && (known && memory < minComputeMemory || slices.Contains([]string{"gdm", "lightdm", "sddm"}, user)) {
		p.Kind = sampler.Graphics
	}
}

// readHeader takes the line with the host, the time and the driver.
func (r *gpustatReader) readHeader(line string) bool {
	weekdays := []string{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}
	host, when, _ := strings.Cut(strings.TrimSpace(line), "  ")
	if strings.ContainsAny(host, " :=#*") || slices.Contains(weekdays, host) {
		return false // a line of the date command
	}
	rest, driver := cutLastWord(when)
	if driver == "None" || strings.Contains(driver, ".") && !strings.Contains(driver, ":") {
		when = rest
	} else {
		driver = ""
	}
	if !r.keepTime([]byte(when)) {
		return false
	}
	r.host, r.driver = host, strings.TrimPrefix(driver, "None")
	return true
}

var errNotGpustat = errors.New("the line is cut short, or not from gpustat")

func (r *gpustatReader) readGPU(index int, line string) error {
	g := sampler.GPU{Index: index}
	before, after, complete := strings.Cut(line, " MB")
	cells := strings.Split(before, "|")
	if !complete || len(cells) < 2 {
		return errNotGpustat
	}
	if len(cells) > 2 { // --gpuname-width 0 leaves the name out
		g.Name = strings.TrimSpace(cells[0])
	}
	var f textFields
	readGpustatLoad(&f, &g, cells[len(cells)-2])
	used, total, _ := strings.Cut(cells[len(cells)-1], "/")
	g.MemoryUsed, g.MemoryTotal = f.reading("memory", mebibytes, used), f.reading("memory", mebibytes, total)
	completeMemory(&g, sampler.Reading{})
	if strings.HasPrefix(g.Name, "((") {
		g.Error = "gpustat could not read it"
	}
	if list, listed := strings.CutPrefix(strings.TrimSpace(after), "|"); listed && !strings.Contains(list, "(Not Supported)") {
		g.Processes = r.readProcesses(&f, list)
		markHiddenProcesses(&g)
	}
	if f.err == nil {
		r.sample.GPUs, r.detailed = append(r.sample.GPUs, g), g.Processes
	}
	return f.err
}

// readGpustatLoad reads "temperature, fan, utilization (codecs), power".
func readGpustatLoad(f *textFields, g *sampler.GPU, cell string) {
	parts := strings.Split(cell, ",")
	g.Temp = f.reading("temperature", degrees, strings.TrimRightFunc(parts[0], func(r rune) bool { return r < '0' || r > '9' }))
	if power, ok := strings.CutSuffix(strings.TrimSpace(parts[len(parts)-1]), "W"); ok {
		draw, limit, _ := strings.Cut(power, "/")
		g.Power, g.PowerLimit = f.reading("power", watts, draw), f.reading("power limit", watts, limit)
		parts = parts[:len(parts)-1]
	}
	if len(parts) < 2 {
		f.err = errNotGpustat
		return
	}
	// percentage reads the one that follows label.
	percentage := func(name string, q quantity, s, label string) sampler.Reading {
		_, s, _ = strings.Cut(s, label)
		s, _, _ = strings.Cut(s, "%")
		return f.reading(name, q, s)
	}
	if len(parts) > 2 {
		g.Fan = percentage("fan", fanSpeed, parts[1], "")
	}
	util := parts[len(parts)-1]
	g.Util = percentage("utilization", percent, util, "")
	g.Encoder, g.Decoder = percentage("encoder", percent, util, "E:"), percentage("decoder", percent, util, "D:")
}

// readProcesses reads a list of user:command/pid(memory), where all but one
// name and the memory may be left out.
func (r *gpustatReader) readProcesses(f *textFields, list string) []sampler.Process {
	processes := []sampler.Process{}
	for list = strings.TrimSpace(list); list != ""; r.processes++ {
		item, rest, closed := strings.Cut(list, "M)")
		open := strings.LastIndexByte(item, '(')
		if !closed || open < 0 || r.processes == maxProcesses {
			f.err = errNotGpustat
			break
		}
		p := sampler.Process{Memory: f.reading("a process's memory", mebibytes, item[open+1:])}
		name := item[:open]
		if slash := strings.LastIndexByte(name, '/'); slash >= 0 {
			if pid, err := strconv.Atoi(name[slash+1:]); err == nil {
				name, p.PID = name[:slash], pid
			}
		}
		user, command, both := strings.Cut(name, ":")
		if strings.HasPrefix(command, ":") || !both && isWellKnownProgram(name) {
			user, command, r.noUsers = "", name, true
			r.note("names programs and no users; add -u to gpustat")
		}
		p.User, p.Command = sampler.Text(user), sampler.Text(command)
		processes, list = append(processes, p), strings.TrimSpace(rest)
	}
	return processes
}

// isWellKnownProgram leaves out the plain words among a desktop's programs, which could be users.
func isWellKnownProgram(name string) bool {
	return strings.Trim(name, "0123456789.") == "python" || name == "Xorg" || proc.IsDesktop(name) && strings.ContainsAny(name, "-_")
}

// readDetails takes a line of -f, which gives the next process's id and command.
func (r *gpustatReader) readDetails(line []byte) bool {
	_, rest := cutWord(string(line))
	number, rest := cutWord(rest)
	_, command, found := strings.Cut(rest, "): ")
	pid, err := strconv.Atoi(number)
	if len(r.detailed) == 0 || !found || err != nil {
		return false
	}
	p := &r.detailed[0]
	if r.detailed, p.PID = r.detailed[1:], pid; p.Command == "" {
		program, _ := cutWord(command)
		p.Command = sampler.Text(path.Base(program))
	}
	return true
}
