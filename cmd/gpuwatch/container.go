package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/container"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

type containerFlags struct {
	image, engine string
	mounts        []string
}

func (f *containerFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.image, "image", "", "run it in a container of this `IMAGE`")
	cmd.Flags().StringVar(&f.engine, "engine", "", "with --image: the `NAME` of the engine, which is docker, podman or apptainer")
	cmd.Flags().StringArrayVar(&f.mounts, "mount", nil, "with --image: `A:B` makes the host's folder A appear as B in the container")
	_ = cmd.RegisterFlagCompletionFunc("engine", cobra.FixedCompletions(model.Convert[string](model.Engines()), cobra.ShellCompDirectiveNoFileComp))
}

// set has the flags read as if they had asked for c, which may be nil.
func (f *containerFlags) set(c *model.Container) {
	if c == nil {
		return
	}
	f.image, f.engine = string(c.Image), string(c.Engine)
	for _, m := range c.Mounts {
		typed := string(m.Source + ":" + m.Target)
		if m.ReadOnly {
			typed += ":ro"
		}
		f.mounts = append(f.mounts, typed)
	}
}

// container returns nil without --image. remote says that another host may run it,
// whose programs and files cannot be seen.
func (f *containerFlags) container(cmd *cobra.Command, remote bool) (*model.Container, error) {
	if !cmd.Flags().Changed("image") {
		if f.engine != "" || len(f.mounts) > 0 {
			return nil, errors.New("--engine and --mount need --image")
		}
		return nil, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the current folder no longer exists, so --image cannot mount it: %w", err)
	}
	c := &model.Container{Image: model.Raw(f.image), Engine: model.Engine(f.engine)}
	for _, typed := range f.mounts {
		m, err := container.ParseMount(typed, dir)
		if err == nil && !remote {
			_, err = os.Stat(string(m.Source)) // docker would make a folder of root's
		}
		if err != nil {
			return nil, fmt.Errorf("--mount: %w", err)
		}
		c.Mounts = append(c.Mounts, m)
	}
	if c.Engine == "" {
		if c.Engine, err = container.ChooseEngine(f.image, dir, os.Environ()); err != nil {
			return nil, exitWith(exitUnmet, err)
		}
	}
	if err := c.Check(model.Raw(dir)); err != nil || remote {
		return c, err
	}
	if _, err := runner.LookPath(string(c.Engine), dir, os.Environ()); err != nil {
		return nil, exitWith(exitUnmet, fmt.Errorf("%s is not on your PATH; install it, or name another --engine", c.Engine))
	}
	return c, nil
}

// becomeContainer returns only if the engine could not be started.
func becomeContainer(c *model.Container, args, env []string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	run := container.Run{
		Container: *c, ID: event.NewID(), User: container.Self(), Dir: dir, Env: env,
		Input: true, Terminal: term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())),
	}
	if removal := run.Removal(); removal != nil {
		if err := runner.CleanUpAfterSelf(supervisorCommand, removal); err != nil {
			return err
		}
	}
	return become(run.Command(args))
}
