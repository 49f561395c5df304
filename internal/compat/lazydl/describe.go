package lazydl

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The values below are worded as nvitop words them, since the janitor used it.

const unknown = "N/A"

type gpuInfo struct {
	Index int    `json:"index"`
	Util  string `json:"GPU utilization"`
	Total string `json:"Total memory"`
	Used  string `json:"Used memory"`
	Free  string `json:"Free memory"`
}

type processInfo struct {
	PID     int    `json:"pid"`
	User    string `json:"username"`
	Time    string `json:"time"`
	Memory  string `json:"gpu_memory"`
	Percent string `json:"gpu_memory_percent"`
	Command string `json:"command"`
}

func describeGPU(gpu sampler.GPU) gpuInfo {
	info := gpuInfo{gpu.Index, unknown + "%", size(gpu.MemoryTotal), size(gpu.MemoryUsed), size(gpu.MemoryFree)}
	if util, ok := gpu.Util.Get(); ok {
		info.Util = fmt.Sprintf("%.0f%%", util)
	}
	return info
}

func describeProcesses(gpu sampler.GPU, now time.Time) []processInfo {
	var infos []processInfo
	for _, p := range gpu.Processes {
		info := processInfo{p.PID, cmp.Or(string(p.User), unknown), unknown, "WDDM:" + unknown, unknown + "%", command(p)}
		if !p.Started.IsZero() {
			info.Time = age(now.Sub(p.Started))
		}
		if memory, ok := p.Memory.Get(); ok {
			info.Memory = size(p.Memory)
			if total, _ := gpu.MemoryTotal.Get(); total > 0 {
				info.Percent = fmt.Sprintf("%.1f%%", 100*memory/total)
			}
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b processInfo) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.PID, b.PID)) })
	return infos
}

func size(r sampler.Reading) string {
	const k = 1024
	switch mib, ok := r.Get(); {
	case !ok:
		return unknown
	case mib*k < 1:
		return fmt.Sprintf("%.0fB", mib*k*k)
	case mib < 1:
		return fmt.Sprintf("%.2fKiB", mib*k)
	case mib < 100:
		return fmt.Sprintf("%.2fMiB", mib)
	case mib < 1000:
		return fmt.Sprintf("%.1fMiB", mib)
	case mib < 20*k:
		return fmt.Sprintf("%.0fMiB", mib)
	case mib < 100*k:
		return fmt.Sprintf("%.2fGiB", mib/k)
	default:
		return fmt.Sprintf("%.1fGiB", mib/k)
	}
}

func age(d time.Duration) string {
	switch s := max(int(d.Seconds()), 0); {
	case d >= 4*24*time.Hour:
		return fmt.Sprintf("%.1f days", d.Hours()/24)
	case d >= time.Hour:
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	default:
		return fmt.Sprintf("%d:%02d", s/60, s%60)
	}
}

// command returns the whole command line, which a snapshot does not carry, or
// failing that the program's name.
func command(p sampler.Process) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)) // empty if unreadable
	words := strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")
	if id, err := proc.Find(p.PID); len(line) == 0 || err != nil || id.Start != p.StartTicks {
		words = []string{cmp.Or(string(p.Command), unknown)}
	}
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

func quote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@%+=:,./_-", r)
	}
	switch {
	case word != "" && !strings.ContainsFunc(word, special):
		return word
	case !strings.ContainsAny(word, "\"$\\`!\n"):
		return `"` + word + `"`
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
