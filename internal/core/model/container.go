package model

import (
	"path"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A Container is where a command runs, if not on the host itself.
type Container struct {
	Image  Raw     `json:"image"`
	Engine Engine  `json:"engine"`
	Mounts []Mount `json:"mounts,omitempty"`
}

// An Engine is the name of a program that runs containers.
type Engine string

// The engines.
const (
	Docker    Engine = "docker"
	Podman    Engine = "podman"
	Apptainer Engine = "apptainer"
)

// Engines returns them all, in the order in which they are looked for.
func Engines() []Engine { return []Engine{Docker, Podman, Apptainer} }

// A Mount shows a file or folder of the host in a container. Its paths are absolute.
type Mount struct {
	Source   Raw  `json:"source"`
	Target   Raw  `json:"target"`
	ReadOnly bool `json:"read_only,omitempty"`
}

// Check refuses what an engine would misread. dir is the command's folder. The nil
// Container passes.
func (c *Container) Check(dir Raw) error {
	switch {
	case c == nil:
		return nil
	case !slices.Contains(Engines(), c.Engine):
		return Invalid.Errorf("there is no --engine %q; %s", c.Engine, text.Suggest(string(c.Engine), Convert[string](Engines())))
	case c.Image == "" || c.Image[0] == '-':
		return Invalid.Errorf("--image needs the name of an image, such as pytorch/pytorch, and got %q", c.Image)
	case dir == "/":
		return Invalid.Errorf("--image mounts the current folder, which cannot be /; go to another one")
	}
	paths, separators := []Raw{dir}, ":"
	for _, m := range c.Mounts {
		paths = append(paths, m.Source, m.Target)
	}
	if c.Engine == Apptainer {
		separators = ":,"
	}
	for _, p := range paths {
		if !path.IsAbs(string(p)) {
			return Invalid.Errorf("--mount: %q must be an absolute path", p)
		}
		if i := strings.IndexAny(string(p), separators); i >= 0 {
			return Invalid.Errorf("%s cannot mount %q, because it has a %q in it; use a symbolic link without one", c.Engine, p, p[i])
		}
	}
	_, err := measure(append(paths, c.Image))
	return err
}

// Program returns what a host must have to run a command on these terms.
func (t *Terms) Program(c *Command) Raw {
	if t.Container != nil {
		return Raw(t.Container.Engine)
	}
	return c.Args[0]
}
