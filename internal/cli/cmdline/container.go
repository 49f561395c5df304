package cmdline

import (
	"slices"
	"strings"
)

// reviewContainer returns the warnings about a container that a call starts by itself.
func (c call) reviewContainer() (warnings []string) {
	if c.program() == "sudo" {
		c.args = c.args[1:]
	}
	engine := c.program()
	if engine != "docker" && engine != "podman" || !slices.Contains(c.args[:min(len(c.args), 3)], "run") {
		return nil
	}
	line := strings.ReplaceAll(strings.Join(c.args, " "), "=", " ") + " "
	for _, all := range []string{"--gpus all", "--device nvidia.com/gpu=all"} {
		if strings.Contains(line, " "+strings.ReplaceAll(all, "=", " ")+" ") {
			warnings = append(warnings, all+" gives the container every GPU, also those of others; use --image, or name the GPUs in $NVIDIA_VISIBLE_DEVICES")
		}
	}
	if engine == "docker" {
		warnings = append(warnings, "a container that the command starts may keep running after cancel or --time; use --image, so that gpuwatch can stop it")
	}
	return warnings
}
