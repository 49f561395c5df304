package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/notify"
)

func TestVariables(t *testing.T) {
	t.Setenv("A", "x: #${B}")
	t.Setenv("EMPTY", "")
	t.Setenv("GAP", "5 min")
	t.Setenv("GPUWATCH_RULE", "the watcher's own")
	for typed, want := range map[string]string{
		"${A}":            "x: #${B}",
		"1${A}2${EMPTY}3": "1x: #${B}23",
		"$A$$ $${A}":      "$A$$ ${A}",
		"${NOT_SET:-a b}": "a b",
		"${EMPTY:-a}":     "a",
	} {
		c := mustLoad(t, "host: '"+typed+"'")
		if err := c.Unresolved(); c.Host != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", typed, c.Host, err, want)
		}
	}
	if got := mustLoad(t, "sampler:\n  interval: ${GAP}").Sampler.Interval; got != 5*time.Minute {
		t.Errorf("a duration from a variable is %v", got)
	}

	const forShell = `echo $GPUWATCH_HOST ${GPUWATCH_RULE} ${GPUWATCH_JOB:-0} ${1} ${x%.txt} `
	c := mustLoad(t, "rules:\n- when: idle\n  do:\n  - exec: "+forShell+"${GAP}")
	if got, want := c.Rules[0].Do[0].Exec.Command, []string{"/bin/sh", "-c", forShell + "5 min"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := mustLoad(t, "notifiers: {n: {type: command, command: [sh, -c, 'echo ${GPUWATCH_TO}']}}").Unresolved(); err != nil {
		t.Errorf("a command notifier's variable is not left for its shell: %v", err)
	}
}

func TestAVariablesValueIsNeverEchoed(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	for _, content := range []string{
		"queue: {keep_free: '${SECRET}'}", "queue: {keep: '${SECRET}'}", "queue: {uuids: '${SECRET}'}",
		"history: {max_size: '${SECRET}'}", "store: {redis: '${SECRET}'}", "web: {listen: '${SECRET}'}",
		"notifiers: {a: {type: '${SECRET}'}}", "notifiers: {a: {type: slack, webhook_url: '${SECRET}'}}",
		"notifiers: {a: {type: email, host: h, from: '${SECRET}'}}",
	} {
		_, err := Parse("c.yaml", []byte(content))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", content, err)
		}
	}
}

func TestUnresolvedConcernsOnlyItsUsers(t *testing.T) {
	c := mustLoad(t, `store: {redis: "${NO_REDIS}", key_file: k}
compat: {pool: {}}
notifiers:
  lab: {type: webhook, url: "http://127.0.0.1:1/"}
  lab.2: {type: slack, webhook_url: "https://${NO_HOOK}"}
  filed: {type: slack, webhook_url_file: hunter2}
rules: [{when: "${NO_RULE}", do: {notify: [lab.2, "${NO_NAME}"]}}]
`)
	for keys, want := range map[string]string{
		"notifiers.lab web": "<nil>",
		"store":             "c.yaml:1:17: the environment variable NO_REDIS is not set; export it, or write the value here",
		"notifiers.lab.2":   "c.yaml:5:46: the environment variable NO_HOOK is not set; export it, or write the value here",
		"notifiers.filed":   "c.yaml:6:42: webhook_url_file cannot be read: no such file or directory; a relative path starts at the config's folder",
	} {
		if got := fmt.Sprint(c.Unresolved(strings.Fields(keys)...)); got != want {
			t.Errorf("Unresolved(%s) = %s, want %s", keys, got, want)
		}
	}
	if got := fmt.Sprint(c.Unresolved()); strings.Count(got, "c.yaml") != 5 {
		t.Errorf("want five in all, got:\n%s", got)
	}
	if got := fmt.Sprint(c.Runnable()); strings.Count(got, "c.yaml") != 3 || strings.Contains(got, "NO_HOOK") {
		t.Errorf("a watcher needs all but the notifiers' values, got:\n%s", got)
	}
	if got := c.Blocked(); len(got) != 2 || got[0].Name != "filed" || got[1].Name != "lab.2" {
		t.Errorf("blocked are %+v", got)
	}
	n, err := c.Notifier("lab.2")
	if err != nil {
		t.Fatal(err)
	}
	if got := notify.Classify(n.Send(t.Context(), notify.Message{})); got.Permanent || !strings.Contains(fmt.Sprint(got.Err), "NO_HOOK") {
		t.Errorf("its messages should wait for the variable: %+v", got)
	}
}

func TestASecretsEmptyVariableCountsAsUnset(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("BLANK", " ")
	for _, content := range []string{
		"web: {token: '${EMPTY}'}", "web: {token: '${BLANK}'}", "store: {redis: 'redis://:${EMPTY}@127.0.0.1'}",
		"notifiers: {a: {type: webhook, url: 'http://127.0.0.1/', secret: '${EMPTY}'}}",
	} {
		if err := mustLoad(t, content).Unresolved(); !strings.Contains(fmt.Sprint(err), "is empty") {
			t.Errorf("%s: %v", content, err)
		}
	}
	c := mustLoad(t, "web: {listen: '0.0.0.0:1', token: '${EMPTY:-}'}")
	if err := c.Unresolved(); err != nil || !strings.Contains(fmt.Sprint(c.Lint(nil)), "anyone who can reach") {
		t.Errorf("a token that may be empty is valid, with a warning: %v, %q", err, c.Lint(nil))
	}
}

func TestFilesAndPaths(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	writeFile(t, filepath.Join(dir, "secrets", "redis"), "redis://:pw@127.0.0.1/\n", 0o600)
	writeFile(t, filepath.Join(home, "token"), "\uFEFFa ${b} \r\n", 0o600)
	writeFile(t, filepath.Join(dir, "c.yaml"), `
state_dir: ~/state
store: {redis_file: secrets/redis, key_file: fleet.key}
web: {token_file: ~/token}
rules: [{when: idle, do: {exec: [~/hook, ~]}}]
`, 0o600)
	t.Chdir(filepath.Join(dir, "secrets"))
	c, err := Load("../c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	got := append([]string{c.Path, c.StateDir, c.Store.Redis, c.Store.KeyFile, c.Web.Token}, c.Rules[0].Do[0].Exec.Command...)
	want := []string{dir + "/c.yaml", home + "/state", "redis://:pw@127.0.0.1/", dir + "/fleet.key", "a ${b} ", home + "/hook", "~"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}

	// A token that turned out empty would leave the dashboard open.
	for _, file := range []string{writeFile(t, filepath.Join(dir, "empty"), "\n", 0o600), dir} {
		if mustLoad(t, "web: {token_file: "+file+"}").Unresolved("web") == nil {
			t.Errorf("%s passes for a secret", file)
		}
	}
}

func TestLookUpOrder(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GPUWATCH_CONFIG", "")
	t.Chdir(dir)
	create := func(name string) string { return writeFile(t, filepath.Join(dir, name), "", 0o600) }
	expect := func(flag, want string) {
		t.Helper()
		if got, err := find(flag, filepath.Join(dir, "system.yaml")); got != want || err != nil {
			t.Errorf("found %q, %v; want %q", got, err, want)
		}
	}
	create("config.yaml") // someone's model
	expect("", "")
	expect("", create("system.yaml"))
	expect("", create(".config/gpuwatch/config.yaml"))
	t.Setenv("XDG_CONFIG_HOME", dir+"/xdg")
	expect("", create("xdg/gpuwatch/config.yaml"))
	t.Setenv("GPUWATCH_CONFIG", dir+"/env.yaml")
	if _, err := Find(""); !strings.Contains(fmt.Sprint(err), "env.yaml does not exist") {
		t.Errorf("a named file that is missing: %v", err)
	}
	expect("", create("env.yaml"))
	expect(create("flag.yaml"), dir+"/flag.yaml")
}

func TestStarter(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("GPUWATCH_CONFIG", "")
	path, err := WriteStarter("")
	if found, _ := Find(""); err != nil || found != path {
		t.Fatalf("wrote %q, %v; look-up finds %q", path, err, found)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("stat: %v, %v", info, err)
	}
	c, err := Load(path)
	if err != nil || c.Unresolved() != nil || len(c.Lint(nil)) > 0 {
		t.Fatalf("not clean as written: %v", err)
	}

	t.Setenv("GMAIL_APP_PASSWORD", "pw")
	t.Setenv("SLACK_WEBHOOK_URL", "https://hooks.example.org/1")
	_, settings, _ := strings.Cut(starter, "\n\n")
	for _, off := range []string{"email", "slack"} {
		parts := slices.DeleteFunc(strings.Split(settings, "\n\n"), func(part string) bool { return strings.Contains(part, "type: "+off) })
		c = mustLoad(t, strings.NewReplacer("## ", "# ", "# ", "").Replace(strings.Join(parts, "\n\n")))
		if c.Unresolved() != nil || len(c.Notifiers) != 1 || c.Written() != 2 || c.Web.Listen == "" || len(c.Lint(nil)) > 0 {
			t.Errorf("with everything but %s turned on: %+v, %q", off, c, c.Lint(nil))
		}
	}

	writeFile(t, path, "host: mine", 0o600)
	_, err = WriteStarter("")
	if kept, _ := os.ReadFile(path); err == nil || string(kept) != "host: mine" {
		t.Errorf("a second time: %v, and the file holds %q", err, kept)
	}
}
