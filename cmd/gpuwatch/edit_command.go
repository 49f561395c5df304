package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// newCommands returns each job's command, with the --name, --output and args that were given.
func (f *editFlags) newCommands(cmd *cobra.Command, c api.Client, all *model.Editable, args []string) (map[int64]model.Command, error) {
	var warnings cmdline.Warnings
	here, _ := os.Getwd() // only to compare
	commands, parsers := map[int64]model.Command{}, map[int64]*cmdline.Parser{}
	for _, j := range all.Jobs {
		command, values := j.Command, sweep.ValuesOf(&j.Command)
		if len(args) > 0 {
			place := all.Places[j.Submission]
			if parsers[j.Submission] == nil {
				parsers[j.Submission] = cmdline.NewParser(string(place.Dir), place.Env())
			}
			parser := parsers[j.Submission]
			if parser.Remote = c.Host != "" || j.Offered || f.Host != ""; j.InImage || f.Container != nil {
				parser = cmdline.NewImageParser()
			}
			found, err := replaceArgs(&command, parser, values, args, f.shell)
			if err != nil {
				return nil, err
			}
			if string(place.Dir) != here {
				found = append(found, fmt.Sprintf("the command runs in %s, where the job was submitted", place.Dir))
			}
			warnings.Add(0, found)
		}
		if err := f.replaceNameAndOutput(cmd, &command, values); err != nil {
			return nil, err
		}
		commands[j.ID] = command
	}
	warn(cmd, warnings.Summary())
	return commands, nil
}

// replaceArgs gives a job the command of a template, with its own values filled in.
func replaceArgs(c *model.Command, parser *cmdline.Parser, values sweep.Values, template []string, shell bool) (warnings []string, err error) {
	args := make([]string, len(template))
	for i, word := range template {
		args[i] = values.Fill(word)
		if name := values.Unfilled(word); name != "" {
			warnings = append(warnings, name+" stays as it is, because the job has no --param or --array of that name")
		}
	}
	parsed, err := parseCommand(parser, args, shell)
	if err != nil {
		return nil, err
	}
	if err := parser.Check(parsed); err != nil {
		return nil, exitWith(exitUnmet, err)
	}
	if namedAfterItsCommand(c) {
		c.Name = parsed.Name
	}
	c.Args, c.Script, c.Digest = model.Convert[model.Raw](parsed.Args), model.Raw(parsed.Script), parsed.Digest
	return append(warnings, parsed.Warnings...), nil
}

// namedAfterItsCommand reports whether a job's name is that of a program or a script in its command.
func namedAfterItsCommand(c *model.Command) bool {
	words := strings.Fields(strings.Join(model.Convert[string](c.Args), " "))
	isProgram := len(words) > 0 && filepath.Base(words[0]) == c.Name
	return isProgram || c.Script != "" && filepath.Base(string(c.Script)) == c.Name ||
		filepath.Ext(c.Name) != "" && slices.ContainsFunc(words, func(word string) bool { return filepath.Base(word) == c.Name })
}

func (f *editFlags) replaceNameAndOutput(cmd *cobra.Command, c *model.Command, values sweep.Values) error {
	if f.sweep.Name != "" {
		c.Name = values.Fill(f.sweep.Name)
	}
	if !cmd.Flags().Changed("output") {
		return nil
	}
	output := values.Fill(f.sweep.Output)
	if output != "" && !filepath.IsAbs(output) {
		dir, err := os.Getwd()
		if err != nil {
			return fmt.Errorf("--output is relative to the current folder, which no longer exists: %w", err)
		}
		output = dir + "/" + output
	}
	c.Output = model.Raw(output)
	return nil
}
