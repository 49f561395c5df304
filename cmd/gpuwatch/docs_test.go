package main

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/rules"
)

const repository = "../.."

func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(repository, pattern))
		if len(paths) == 0 {
			t.Fatalf("no file is %s", pattern)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[path] = string(data)
		}
	}
	return files
}

func pages(t *testing.T) map[string]string { return read(t, "*.md", "docs/*.md", "examples/*.md") }

// each calls f with the first group of every match in the pages, of which there must be some.
func each(t *testing.T, pattern string, f func(page, found string)) {
	t.Helper()
	count := 0
	for page, text := range pages(t) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			f(page, match[1])
			count++
		}
	}
	if count == 0 {
		t.Errorf("nothing matches %s", pattern)
	}
}

func TestTheDocsConfigsLoad(t *testing.T) {
	each(t, "(?s)```yaml\n(.*?)```", func(page, block string) {
		if _, err := config.Parse(page, []byte(block)); err != nil {
			t.Errorf("%v\nin:\n%s", err, block)
		}
	})
}

func TestTheDocsCommandsParse(t *testing.T) {
	each(t, "(?s)```sh\n(.*?)```", func(page, block string) { checkScript(t, page, block) })
	for _, cmd := range append(newRootCommand().Commands(), newRootCommand()) {
		if cmd.Example == "" && cmd.Runnable() && !cmd.Hidden {
			t.Errorf("the help of %s has no example", cmd.Name())
		}
		checkScript(t, "the help of "+cmd.Name(), cmd.Example)
	}
}

// In a sentence a command may have placeholders, so only its names are checked.
func TestTheDocsNameRealCommandsAndFlags(t *testing.T) {
	each(t, "`(?:sudo )?gpuwatch ([a-z][^`]*)`", func(page, span string) {
		words := strings.Fields(span)
		cmd, err := find(words)
		if err != nil {
			t.Errorf("%s: `gpuwatch %s`: %v", page, span, err)
			return
		}
		for _, word := range words {
			if word == "--" {
				break
			}
			name, isFlag := strings.CutPrefix(strings.Trim(word, "[]"), "--")
			if name, _, _ = strings.Cut(name, "="); isFlag && cmd.Flag(name) == nil {
				t.Errorf("%s: %s has no flag %s", page, cmd.CommandPath(), word)
			}
		}
	})
}

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	pages := pages(t)
	each(t, `\]\(([^):]+)\)[^\x60]`, func(page, link string) {
		path, anchor, _ := strings.Cut(link, "#")
		target := page
		if path != "" {
			target = filepath.Join(filepath.Dir(page), path)
		}
		if _, err := os.Stat(target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
			t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
		}
	})
}

// anchors returns those that GitHub makes of a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryEventTypeIsDocumented(t *testing.T) {
	for path, text := range read(t, "docs/scripting.md") {
		for _, typ := range event.Types() {
			if !strings.Contains(text, "`"+string(typ)+"`") {
				t.Errorf("%s lacks %s", path, typ)
			}
		}
	}
}

func checkScript(t *testing.T, where, script string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), where)
	if err != nil {
		t.Error(err)
		return
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		words := wordsOf(call)
		if len(words) > 0 && words[0] == "sudo" {
			words = words[1:]
		}
		switch {
		case len(words) < 2:
		case filepath.Base(words[0]) == "gpuwatch":
			if err := checkCommand(words[1:]); err != nil {
				t.Errorf("%s: %q: %v", where, words, err)
			}
		case words[0] == "make" && !isTarget(t, words[1]):
			t.Errorf("%s: there is no target %s", where, words[1])
		}
	}
}

// wordsOf takes every variable and every command's output for 1.
func wordsOf(call *syntax.CallExpr) (words []string) {
	ones := &expand.Config{
		Env:      expand.FuncEnviron(func(string) string { return "1" }),
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "1"); return err },
	}
	for _, arg := range call.Args {
		word, _ := expand.Literal(ones, arg)
		words = append(words, word)
	}
	return words
}

func isTarget(t *testing.T, name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(read(t, "Makefile", "make/*.mk"))), func(text string) bool {
		return strings.Contains("\n"+text, "\n"+name+":")
	})
}

func find(args []string) (*cobra.Command, error) {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	cmd, _, err := root.Find(args)
	cmd.InitDefaultHelpFlag()
	return cmd, err
}

// checkCommand does all that running a command would, up to its work.
func checkCommand(args []string) error {
	cmd, err := find(args)
	if err != nil {
		return err
	}
	cmd.Run, cmd.PreRun = nil, nil
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if when := cmd.Flag("when"); when != nil && when.Changed {
			_, err = rules.Compile(when.Value.String(), rules.GPU)
		}
		return err
	}
	cmd.Root().SetArgs(args)
	cmd.Root().SetOut(io.Discard)
	return cmd.Root().Execute()
}
