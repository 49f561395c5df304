package container

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

var (
	plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z]\w*$`) })
	// hostOnly matches the variables that describe the host's programs, or are set anew.
	hostOnly = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(PATH|HOME|HOSTNAME|LANG|LANGUAGE|VIRTUAL_ENV|CUDA_VERSION|CUDA_VISIBLE_DEVICES|(LD|LC|CONDA|NVIDIA)_.*)$`)
	})
)

// variables returns what docker and podman pass on. One of the user's is only named,
// and the engine takes its value from its own environment: anyone can read a command line.
func (r *Run) variables() []string {
	passed := []string{runner.TokenVariable}
	for _, entry := range r.Env {
		name, value, _ := strings.Cut(entry, "=")
		if plainName().MatchString(name) && !hostOnly().MatchString(name) && !r.hides(value) && name != runner.TokenVariable {
			passed = append(passed, name)
		}
	}
	home := r.getenv("HOME")
	if r.hides(home) {
		home = ""
	}
	// The container has only its own GPUs, and counts them from 0.
	numbers := make([]string, len(r.gpus()))
	for i := range numbers {
		numbers[i] = strconv.Itoa(i)
	}
	return append(passed, "HOME="+cmp.Or(home, "/tmp"), "CUDA_VISIBLE_DEVICES="+strings.Join(numbers, ","),
		"NVIDIA_VISIBLE_DEVICES="+r.getenv("NVIDIA_VISIBLE_DEVICES"))
}

// hides reports whether a value is a path, or a list of them, that leads outside all mounts.
func (r *Run) hides(value string) bool {
	return strings.HasPrefix(value, "/") && slices.ContainsFunc(strings.Split(value, ":"), func(path string) bool {
		mounted := func(m model.Mount) bool { return strings.HasPrefix(path+"/", string(m.Target)+"/") }
		return strings.HasPrefix(path, "/") && !slices.ContainsFunc(r.mounts(), mounted)
	})
}

func (r *Run) getenv(name string) string {
	for _, entry := range slices.Backward(r.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
