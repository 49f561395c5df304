package cmdline_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
)

// newParser has a folder with a few scripts, and a PATH with a few programs.
func newParser(t testing.TB) *cmdline.Parser {
	t.Helper()
	dir := t.TempDir()
	for _, name := range strings.Fields("train.py env.sh sub/fit.py bin/bash bin/python bin/nohup bin/setsid bin/echo bin/conda bin/tool.sh other/tool") {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return cmdline.NewParser(dir, []string{"PATH=" + dir + "/bin", "BASH_FUNC_conda%%=() { :; }"})
}

func TestWhatALineRuns(t *testing.T) {
	p := newParser(t)
	for line, want := range map[string]string{
		"./train 1 &> log":            "exec ./train 1 &> log",
		"nohup ./train > log 2>&1 &":  "exec nohup ./train > log 2>&1",
		"./train &# first":            "exec ./train  # first",
		`./train a\  &`:               `exec ./train a\ `,
		"./train '&'":                 "exec ./train '&'",
		"A=1 B=$A python train.py":    "A=1 B=$A exec python train.py",
		"cd sub && python fit.py &":   "cd sub && exec python fit.py",
		"echo 模型; ./caf\xe9 >\xe9 &":  "echo 模型; exec ./caf\xe9 >\xe9",
		"(./a; ./b) &":                "(./a; ./b)",
		"./a & ./b &":                 "./a & ./b",
		"./train | tee log":           "",
		"! ./train":                   "",
		"time ./train":                "",
		"echo a > log":                "",
		"A=1":                         "",
		"$PYTHON train.py":            "",
		"conda list":                  "",
		"module load cuda":            "",
		"setsid ./train > log":        "",
		"trap 'rm tmp' EXIT; ./train": "",
		"source env.sh; ./train":      "",
		"python() { :; }; python":     "",
		"for i in 1 2; do ./a; done":  "",
		"exec python train.py > log":  "",
	} {
		if want == "" {
			want = line
		}
		if got, err := p.Line(line); err != nil || !slices.Equal(got.Args, []string{"bash", "--norc", "-c", want}) {
			t.Errorf("%q gave %q, %v; want %q", line, got.Args, err, want)
		}
	}
}

func TestALineThatTheShellCannotReadIsRefused(t *testing.T) {
	p := newParser(t)
	for _, tc := range []struct{ shell, line, want string }{
		{"bash", "echo 'a", "column 6"},
		{"bash", "./train --size (1,2)", "syntax error"},
		{"bash", "./train &&", "syntax error"},
		{"bash", " # nothing", "no command"},
		{"/bin/sh", "./train &> log", "/bin/sh, which runs shell lines here, does not know"},
	} {
		p.Shell = tc.shell
		if _, err := p.Line(tc.line); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q gave %v, want %q", tc.line, err, tc.want)
		}
	}
}

func TestWithoutBash(t *testing.T) {
	p := newParser(t)
	p.Shell = "/bin/sh"
	got, err := p.Line("source env.sh; export CUDA_VISIBLE_DEVICES=0; ./train")
	if err != nil || got.Args[0] != "/bin/sh" || got.Args[1] != "-c" {
		t.Fatalf("got %q, %v", got.Args, err)
	}
	wantWarnings(t, "under sh", got, "CUDA_VISIBLE_DEVICES", "write a dot")
}

func wantWarnings(t *testing.T, what string, c cmdline.Command, want ...string) {
	t.Helper()
	if !slices.EqualFunc(c.Warnings, want, strings.Contains) {
		t.Errorf("%s: got the warnings %q, want %q", what, c.Warnings, want)
	}
}

func TestWarnings(t *testing.T) {
	p := newParser(t)
	for want, lines := range map[string][]string{
		"sets CUDA_VISIBLE_DEVICES": {
			"CUDA_VISIBLE_DEVICES=0 ./train", `export CUDA_VISIBLE_DEVICES="0,1"; ./train`, "nohup env CUDA_VISIBLE_DEVICES=1 ./train",
			"CUDA_VISIBLE_DEVICES=$((i % 4)) ./train", "bash -c 'CUDA_VISIBLE_DEVICES=0 ./train'",
		},
		`will not find "trian.py"; did you mean "train.py"?`: {
			"python trian.py", "nohup /opt/bin/python3.12 -u -W ignore 'trian.py' > log", "torchrun --nproc-per-node 2 trian.py",
			"accelerate launch trian.py", "source env.sh && python trian.py", "sh -c 'python trian.py'",
		},
		"; check its path": {"cd sub && python train.py", "bash -e everything.sh", "source .venv/bin/activate; ./train", "python evaluate"},
		"trailing &":       {"./train &"},
		"add `wait`":       {"./a & ./b", "(./a &)", "./a & disown"},
		"runs no program":  {"cd sub", "export A=1", "A=1"},
		"": {
			"CUDA_VISIBLE_DEVICES= ./train", "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES%%,*} ./train", "echo CUDA_VISIBLE_DEVICES=0",
			"python train.py --out new.py", "python -um pytest new.py", "python -c pass", "python - <train.py", "python", "python sub",
			"cd sub && python fit.py", "cd $DIR && python new.py", "./make && python new.py", "python ~/new.py", "python $DIR/new.py",
			"torchrun --nproc-per-node 2 -m pkg", "accelerate env", "bash tool.sh", "./a & ./b & wait", "source env.sh",
		},
	} {
		for _, line := range lines {
			got, err := p.Line(line)
			if err != nil {
				t.Fatal(err)
			}
			wantWarnings(t, line, got, slices.DeleteFunc([]string{want}, func(s string) bool { return s == "" })...)
		}
	}
}

func TestAnotherHostsFilesAreNotJudged(t *testing.T) {
	p := newParser(t)
	p.Remote = true
	got, err := p.Args([]string{"/there/python", "new.py"})
	if err != nil || p.Check(got) != nil {
		t.Fatal(err, p.Check(got))
	}
	wantWarnings(t, "remote", got)
}

func TestArgs(t *testing.T) {
	p := newParser(t)
	for _, tc := range []struct {
		typed, want string
		found       bool
		warnings    []string
	}{
		{"python train.py lr=1", "python train.py lr=1", true, nil},
		{"A=1 B= python", "/usr/bin/env A=1 B= python", true, nil},
		{"PATH=other tool", "/usr/bin/env PATH=other tool", true, nil},
		{"A=1 tool", "/usr/bin/env A=1 tool", false, nil},
		{"./lr=1/train", "./lr=1/train", false, nil},
		{"A=1 ./lr=1/train", `/usr/bin/env A=1 /bin/sh -c exec "$@" sh ./lr=1/train`, false, nil},
		{"CUDA_VISIBLE_DEVICES=0 python", "/usr/bin/env CUDA_VISIBLE_DEVICES=0 python", true, []string{"--gpu-ids"}},
		{"python trian.py > log", "python trian.py > log", true, []string{"did you mean", "use --shell"}},
	} {
		got, err := p.Args(strings.Fields(tc.typed))
		if err != nil || strings.Join(got.Args, " ") != tc.want || (p.Check(got) == nil) != tc.found {
			t.Errorf("%q gave %q, %v, %v", tc.typed, got.Args, err, p.Check(got))
		}
		wantWarnings(t, tc.typed, got, tc.warnings...)
	}
	if _, err := p.Args([]string{"TOKEN=secret"}); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a variable with no command gave %v", err)
	}
}

func TestANameShowsOnlyTheProgramOrItsScript(t *testing.T) {
	p := newParser(t)
	for line, want := range map[string]string{
		"TOKEN=secret nohup python sub/fit.py secret": "fit.py",
		"env TOKEN=secret ./train secret":             "train",
		"cd secret && source env.sh && ./train":       "train",
		"$SECRET train":                               "bash",
		"echo secret":                                 "bash",
	} {
		if got, err := p.Line(line); err != nil || got.Name != want {
			t.Errorf("%q gave %q, %v", line, got.Name, err)
		}
	}
}

// Whatever is changed in a line, the shell can still read it, and it needs no second change.
func FuzzLine(f *testing.F) {
	for _, line := range []string{"A=1 ./a \"$b\" `c` &> d &", "cd a && ./b <<E &\nx\nE\n", "./a \\\n b & # c", "> a &", "./\xe9 ${a:-b} &"} {
		f.Add(line)
	}
	p := newParser(f)
	p.Remote = true
	f.Fuzz(func(t *testing.T, line string) {
		if strings.ContainsAny(line, "\x00\r") { // no argument has the one, and no line of a file the other
			return
		}
		first, err := p.Line(line)
		if err != nil {
			return
		}
		if second, err := p.Line(first.Args[3]); err != nil || !slices.Equal(first.Args, second.Args) {
			t.Errorf("%q gave %q, and then %q, %v", line, first.Args, second.Args, err)
		}
	})
}

func TestASweepsWarningsAreSaidOnce(t *testing.T) {
	var w cmdline.Warnings
	w.Add(2, []string{"a"})
	w.Add(2, []string{"a"})
	w.Add(5, []string{"b", "a"})
	if got := w.Summary(); !slices.Equal(got, []string{"line 2 and 1 other line: a", "line 5: b"}) {
		t.Errorf("got %q", got)
	}
	w.Add(6, strings.Split("cdefghijklmn", ""))
	if got := w.Summary(); len(got) != 11 || !strings.Contains(got[10], "there are more") {
		t.Errorf("got %q", got)
	}
}
