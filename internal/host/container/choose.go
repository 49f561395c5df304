package container

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// ChooseEngine returns the one for an image: apptainer for what only it can read, and
// else the first that is on the PATH of env.
func ChooseEngine(image, dir string, env []string) (model.Engine, error) {
	isPath := strings.HasPrefix(image, "/") || strings.HasPrefix(image, ".")
	if isPath || strings.HasSuffix(image, ".sif") || strings.Contains(image, "://") {
		return model.Apptainer, nil
	}
	for _, engine := range model.Engines() {
		path, err := runner.LookPath(string(engine), dir, env)
		if err == nil && (engine != model.Docker || !isPodman(path)) {
			return engine, nil
		}
	}
	return "", errors.New("--image needs docker, podman or apptainer, and none is on your PATH; if another host is to run it, name its --engine")
}

// isPodman sees through a docker that is a link to podman, or a short script that calls
// it. Podman 4 would take docker's --gpus without a word, and give no GPU.
func isPodman(docker string) bool {
	const maxScript = 1024
	path, _ := filepath.EvalSymlinks(docker)
	if info, err := os.Stat(path); err != nil || info.Size() > maxScript {
		return filepath.Base(path) == string(model.Podman)
	}
	script, _ := os.ReadFile(path)
	return bytes.Contains(script, []byte("/podman "))
}

// ParseMount reads SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro. The source may be relative to dir.
func ParseMount(s, dir string) (model.Mount, error) {
	source, rest, _ := strings.Cut(s, ":")
	target, mode, _ := strings.Cut(rest, ":")
	if source == "" || rest != "" && !filepath.IsAbs(target) || mode != "" && mode != "ro" && mode != "rw" {
		return model.Mount{}, fmt.Errorf("cannot read %q; write a path of the host and an absolute one inside, as in /data:/data or /data:/data:ro", s)
	}
	if !filepath.IsAbs(source) {
		source = filepath.Join(dir, source)
	}
	if target == "" {
		target = source
	}
	return model.Mount{Source: model.Raw(source), Target: model.Raw(filepath.Clean(target)), ReadOnly: mode == "ro"}, nil
}
