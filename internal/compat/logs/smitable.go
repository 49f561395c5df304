package logs

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// An smiTableReader reads the tables that plain nvidia-smi prints.
type smiTableReader struct {
	printedText
	sample  *sampler.Snapshot // being read; nil between samples
	section smiSection

	gpu      sampler.GPU // being read
	gpuLines int         // of it that were read; zero if there is none

	// The list of processes counts only once its end is seen.
	processes              []listedProcess
	unlisted               []int // GPUs whose list is not supported, or has a bad line
	hasInstances, hasTypes bool  // the list has these columns
}

type smiSection int

const (
	gpuSection smiSection = iota
	migSection
	processHeader
	processSection
)

type listedProcess struct {
	gpu int
	sampler.Process
}

func isSMITitle(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("| NVIDIA-SMI "))
}

func findSMITable(f *file, head []line) (match, error) {
	tables := 0
	for _, l := range head {
		if isSMITitle(l.text) {
			tables++
		}
	}
	return printedMatch(&smiTableReader{printedText: printedText{file: f}}, tables), nil
}

func (r *smiTableReader) next() *sampler.Snapshot {
	for line, ok := r.nextLine(); ok; line, ok = r.nextLine() {
		var done *sampler.Snapshot
		switch line = bytes.TrimSpace(line); {
		case isSMITitle(line):
			done = r.finish()
			r.begin(string(line))
		case bytes.HasPrefix(line, []byte("+-")):
			if r.sample != nil && r.section == processSection {
				r.addProcesses()
				done = r.finish()
			}
		case !bytes.HasPrefix(line, []byte("|")):
			r.keepTime(line)
		case r.sample != nil:
			if err := r.readLine(string(line[1:])); err != nil {
				r.skipLine(r.lines.number, err)
			}
		}
		if done != nil {
			return done
		}
	}
	return r.finish()
}

func (r *smiTableReader) begin(title string) {
	t, err := r.takeTime()
	if err != nil {
		r.skipLine(r.lines.number, err)
		return
	}
	_, driver, _ := strings.Cut(title, "Driver Version:")
	driver, _ = cutWord(driver)
	*r = smiTableReader{
		printedText: r.printedText, processes: r.processes[:0],
		sample: &sampler.Snapshot{Time: t, Driver: sampler.Text(driver), ReserveInUsed: true},
	}
}

// finish returns the sample that was being read, if it has a GPU.
func (r *smiTableReader) finish() *sampler.Snapshot {
	s := r.sample
	if r.sample = nil; s == nil || len(s.GPUs) == 0 {
		return nil
	}
	return s
}

var errNotSMI = errors.New("the line is cut short, or not from nvidia-smi")

// readLine takes a line of the table, less its first bar.
func (r *smiTableReader) readLine(line string) error {
	line, complete := strings.CutSuffix(line, "|")
	switch first, _ := cutWord(line); {
	case strings.HasPrefix(line, "="), strings.HasPrefix(line, "-"):
		if r.gpuLines = 0; r.section == processHeader {
			r.section = processSection
		}
	case first == "Processes:" || first == "Compute":
		r.section = processHeader
	case r.section == processHeader:
		r.hasInstances = r.hasInstances || strings.Contains(line, " GI ")
		r.hasTypes = r.hasTypes || strings.Contains(line, " Type ")
	case r.section == processSection:
		return r.readProcess(line, complete)
	case strings.HasPrefix(line, " MIG devices"):
		r.section = migSection
	case r.section == gpuSection:
		cells := strings.Split(line, "|")
		if !complete || len(cells) != 3 {
			r.gpuLines = 0
			return errNotSMI
		}
		return r.readGPU(cells)
	}
	return nil
}

// readGPU takes one of the two or three lines of a GPU:
//
//	|   0  NVIDIA RTX A5000   On  | 00000000:01:00.0 Off |           Off |
//	| 40%   60C   P2  200W / 230W |   9010MiB / 24564MiB | 50%   Default |
//	|                             |                      |      Disabled |
func (r *smiTableReader) readGPU(cells []string) error {
	first, rest := cutWord(cells[0])
	if index, ok := parseIndex(first); ok {
		name, _ := cutLastWord(rest)
		busID, _ := cutWord(cells[1])
		r.gpu, r.gpuLines = sampler.GPU{Index: index, Name: name, BusID: busID}, 1
		return nil
	}
	switch r.gpuLines {
	case 1:
		r.gpuLines = 0
		if err := readSMIReadings(&r.gpu, cells); err != nil {
			return err
		}
		if slices.ContainsFunc(r.sample.GPUs, func(g sampler.GPU) bool { return g.Index == r.gpu.Index }) {
			return errors.New("the table has this GPU twice")
		}
		r.sample.GPUs, r.gpuLines = append(r.sample.GPUs, r.gpu), 2
	case 2:
		r.sample.GPUs[len(r.sample.GPUs)-1].MIG, r.gpuLines = strings.TrimSpace(cells[2]) == "Enabled", 0
	}
	return nil
}

func parseIndex(word string) (int, bool) {
	index, width := digits([]byte(word))
	return index, width > 0 && index < maxGPUs && strings.TrimSuffix(word[width:], ".") == ""
}

func readSMIReadings(g *sampler.GPU, cells []string) error {
	var f textFields
	fan, rest := cutWord(cells[0])
	temp, rest := cutWord(rest)
	rest, limit, _ := strings.Cut(rest, " / ")
	_, power := cutLastWord(rest)
	g.Fan, g.Temp = f.reading("fan", fanSpeed, fan), f.reading("temperature", degrees, temp)
	g.Power, g.PowerLimit = f.reading("power", watts, power), f.reading("power limit", watts, limit)
	if rest, total, ok := strings.Cut(cells[1], " / "); ok {
		_, used := cutLastWord(rest)
		g.MemoryUsed, g.MemoryTotal = f.reading("memory", mebibytes, used), f.reading("memory", mebibytes, total)
		completeMemory(g, sampler.Reading{})
	}
	util, mode := cutWord(cells[2])
	g.Util, g.Mode = f.reading("utilization", percent, util), computeMode(mode)
	return f.err
}

// readProcess takes a line with the GPU, its instances, the id, the type, the
// name and the memory. Old drivers leave out the instances, or the type too.
func (r *smiTableReader) readProcess(line string, complete bool) error {
	word, rest := cutWord(line)
	gpu, ok := parseIndex(word)
	if !ok || slices.Contains(r.unlisted, gpu) {
		return nil // "No running processes found"
	}
	if r.hasInstances {
		_, rest = cutWord(rest)
		_, rest = cutWord(rest)
	}
	word, rest = cutWord(rest)
	kind := "C"
	if r.hasTypes {
		kind, rest = cutWord(rest)
	}
	var f textFields
	name, memory := cutLastWord(rest)
	pid, err := strconv.Atoi(word)
	p := newProcess(pid, "", programName(name), f.reading("a process's memory", mebibytes, memory))
	if err != nil || f.err != nil || !complete || len(r.processes) == maxProcesses {
		if r.unlisted = append(r.unlisted, gpu); strings.Contains(line, "Not Supported") {
			return nil
		}
		return errNotSMI
	}
	// Windows lists every program with a window as C+G, and gives no memory.
	if _, hasMemory := p.Memory.Get(); kind == "G" || kind == "C+G" && !hasMemory {
		p.Kind = sampler.Graphics
	}
	r.processes = append(r.processes, listedProcess{gpu, p})
	return nil
}

// programName drops the folder and the options from a process's name.
func programName(name string) string {
	name, _, _ = strings.Cut(name, " -")
	return name[strings.LastIndexAny(name, `/\`)+1:]
}

func (r *smiTableReader) addProcesses() {
	for i := range r.sample.GPUs {
		g := &r.sample.GPUs[i]
		if slices.Contains(r.unlisted, g.Index) {
			continue
		}
		g.Processes = []sampler.Process{}
		for _, p := range r.processes {
			if p.gpu == g.Index {
				g.Processes = append(g.Processes, p.Process)
			}
		}
		markHiddenProcesses(g)
	}
}
