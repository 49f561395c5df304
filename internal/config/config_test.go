package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/rules"
)

// hook defines the notifier lab on one line.
const hook = "notifiers: {lab: {type: webhook, url: 'http://127.0.0.1:1/'}}\n"

var meaning = cmp.Options{
	cmpopts.IgnoreUnexported(Config{}, Rule{}, Action{}, Notify{}, Notifier{}),
	cmpopts.IgnoreFields(Notifier{}, "Notifier"),
	cmpopts.EquateEmpty(),
}

func mustLoad(t *testing.T, content string) *Config {
	t.Helper()
	c, err := Parse("c.yaml", []byte(content))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, content)
	}
	return c
}

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(path, mode); err != nil { // whatever the umask
		t.Fatal(err)
	}
	return path
}

func TestDefaults(t *testing.T) {
	got, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	hostname, _ := os.Hostname()
	want := &Config{
		Host:    hostname,
		Sampler: Sampler{Interval: time.Second, IdleMemory: 200},
		History: History{Every: 10 * time.Second, Keep: 90 * 24 * time.Hour, MaxSize: 2048},
		Queue:   Queue{Keep: 30 * 24 * time.Hour, Grace: 10 * time.Second, BookingMargin: 12 * time.Hour, MaxBooking: 200},
		Rules: []Rule{{
			Rule: rules.Rule{Name: "built-in-launch", When: "idle and since_outsider > 1m", Each: rules.GPU},
			Do:   []Action{{Launch: true}},
		}},
	}
	if diff := cmp.Diff(want, got, meaning); diff != "" {
		t.Error(diff)
	}
	if _, err := rules.NewEngine(got.EngineRules()); err != nil {
		t.Error(err)
	}
}

const everything = `host: 服务器-1
state_dir: /srv/state
sampler: {interval: 500ms}
store: {redis: "redis://127.0.0.1:6379/0", key_file: /srv/fleet.key}
history: {every: 1m, keep: 7d, max_size: 20GiB}
web: {listen: 9477, token: 007, hosts: [gpu.example.org]}
queue: {max_gpus_per_user: 4, keep_free: 1, beside_outsiders: true, uuids: true, keep: 2d, grace: 0}
compat: {pool: {}, lazydl: {prefix: "{host}", redis: "unix:///run/redis.sock"}}
email_domain: example.org
users:
  alice: {email: a@example.com, slack: U1}
notifiers:
  почта: {type: email, host: 127.0.0.1, from: gpu@example.org, to: [me@example.org]}
rules:
  - name: 空闲 🎉
    when: idle
    for: 5m
    min_gpus: 2
    backoff: [1m]
    max_tries: 3
    repeat: [1h, 2h]
    cooldown: 30m
    once: true
    do:
      - notify: [почта]
      - launch
      - allocate: {user: alice}
    resolved:
      - exec: echo "$GPUWATCH_RULE"
  - name: holder
    each: lease
    when: util < 5
    do:
      - notify: {via: [почта], to: [owner], subject: hello}
      - reap: {after: 10m, kill: true}
  - on: [job.failed]
    do:
      - exec: {command: [logger, a b], timeout: 1s}
`

func TestEveryKeyIsRead(t *testing.T) {
	path, _ := filepath.Abs("c.yaml")
	want := &Config{
		Path: path, Host: "服务器-1", StateDir: "/srv/state", EmailDomain: "example.org",
		Sampler: Sampler{Interval: 500 * time.Millisecond, IdleMemory: 200},
		Store:   Store{Redis: "redis://127.0.0.1:6379/0", KeyFile: "/srv/fleet.key"},
		History: History{time.Minute, 7 * 24 * time.Hour, 20480},
		Web:     Web{"127.0.0.1:9477", "007", []string{"gpu.example.org"}},
		Queue:   Queue{MaxGPUsPerUser: 4, KeepFree: 1, UUIDs: true, BesideOutsiders: true, Keep: 48 * time.Hour, BookingMargin: 12 * time.Hour, MaxBooking: 200},
		Compat:  Compat{&Pool{"GPU", "redis://127.0.0.1:6379/0"}, &Lazydl{"{host}", "unix:///run/redis.sock"}},
		Users:   map[string]User{"alice": {Email: "a@example.com", Slack: "U1"}},

		Notifiers: map[string]Notifier{"почта": {Type: "email"}},
		Rules: []Rule{{
			Rule: rules.Rule{
				Name: "空闲 🎉", When: "idle", Each: rules.GPU, For: 5 * time.Minute, MinGPUs: 2, MaxTries: 3, Once: true,
				Backoff: []time.Duration{time.Minute}, Repeat: []time.Duration{time.Hour, 2 * time.Hour}, Cooldown: 30 * time.Minute,
			},
			Do:       []Action{{Notify: &Notify{Via: []string{"почта"}}}, {Launch: true}, {Allocate: &Allocate{User: "alice", TTL: 30 * time.Minute}}},
			Resolved: []Action{{Exec: &Exec{[]string{"/bin/sh", "-c", `echo "$GPUWATCH_RULE"`}, 30 * time.Second}}},
		}, {
			Rule: rules.Rule{Name: "holder", When: "util < 5", Each: rules.Lease},
			Do:   []Action{{Notify: &Notify{Via: []string{"почта"}, To: []string{Owner}, Subject: "hello"}}, {Reap: &Reap{10 * time.Minute, true}}},
		}, {
			Rule: rules.Rule{Name: "rule-3", On: []event.Type{event.JobFailed}},
			Do:   []Action{{Exec: &Exec{[]string{"logger", "a b"}, time.Second}}},
		}},
	}
	got := mustLoad(t, everything)
	if diff := cmp.Diff(want, got, meaning, cmpopts.IgnoreFields(rules.Rule{}, "Revision")); diff != "" {
		t.Error(diff)
	}
	if _, err := rules.NewEngine(got.EngineRules()); err != nil {
		t.Error(err)
	}
}

func inUTF16(s string, bigEndian bool) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		pair := []byte{byte(unit), byte(unit >> 8)}
		if bigEndian {
			slices.Reverse(pair)
		}
		data = append(data, pair...)
	}
	return string(data)
}

func TestAsPeopleSaveAndTypeIt(t *testing.T) {
	edit := func(pairs ...string) string {
		for pair := range slices.Chunk(pairs, 2) {
			if !strings.Contains(everything, pair[0]) {
				t.Fatalf("nothing to replace for %q", pair[0])
			}
		}
		return strings.NewReplacer(pairs...).Replace(everything)
	}
	want := mustLoad(t, everything)
	for name, content := range map[string]string{
		"CRLF":                 edit("\n", "\r\n"),
		"CR":                   edit("\n", "\r"),
		"BOM":                  "\uFEFF" + everything,
		"UTF-16 from Notepad":  inUTF16("\uFEFF"+edit("\n", "\r\n"), false),
		"UTF-16 big-endian":    inUTF16("\uFEFF"+everything, true),
		"UTF-16 without a BOM": inUTF16(everything, false),
		"no last newline":      strings.TrimSpace(everything),
		"document marks":       "---\n" + everything + "---\n# nothing more\n",
		"tabs on empty lines":  edit("\n", "\n\t\n"),
		"trailing comments":    edit("\n", " # why\n"),
		"units":                edit("5m", "5 min", "20GiB", "20GB", "7d", "1 week"),
		"single values":        edit("[1m]", "1m", "[почта]", "почта", "[owner]", "owner", "[job.failed]", "job.failed", "[gpu.example.org]", "gpu.example.org"),
		"single action":        edit("      - exec: echo", "      exec: echo"),
		"yes for true":         edit("true", "Yes"),
		"quoted numbers":       edit("max_tries: 3", `max_tries: "3"`),
		"launch as a key":      edit("- launch", "- launch:"),
		"empty for {}":         edit("pool: {}", "pool: "),
		"an @ in the domain":   edit("domain: example.org", `domain: "@example.org"`),
		"a repeated notifier":  edit("[почта]", "[почта, почта]"),
		"an alias":             edit("max_tries: 3", "max_tries: 3\n    <<: {for: 9h}", "every: 1m", "every: &gap 1m", "[1m]", "[*gap]"),
		"a folded expression":  edit("when: idle", "when: >\n      idle"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustLoad(t, content), meaning); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEmptyMeansDefault(t *testing.T) {
	want := mustLoad(t, "{}")
	for _, content := range []string{
		"", "\n\n", "\uFEFF", "# all commented out\n", "---\n", "rules:\n  -\n", "rules: []\nnotifiers: []\nusers: {}\n",
		"host:\nsampler:\nstore:\nhistory:\n  keep:\nweb:\nqueue:\ncompat:\nusers:\nnotifiers:\nrules:\n  # - name: later\n",
	} {
		if diff := cmp.Diff(want, mustLoad(t, content), meaning); diff != "" {
			t.Errorf("%q: %s", content, diff)
		}
	}
}

func TestRevisionFollowsTheActions(t *testing.T) {
	revision := func(actions string) string {
		return mustLoad(t, hook+"rules: [{when: idle, "+actions+"}]").Rules[0].Revision
	}
	seen := map[string]string{}
	for _, actions := range []string{
		"do: launch", "do: {notify: lab}", "resolved: {notify: lab}", "do: {notify: {via: lab, message: a}}",
		"do: {notify: {via: lab, to: owner}}", "do: {exec: a}", "do: {exec: b}", "do: {allocate: {user: bob}}",
	} {
		if other, same := seen[revision(actions)]; same {
			t.Errorf("%s and %s have one revision", actions, other)
		}
		seen[revision(actions)] = actions
	}
	if revision("do: {notify: lab}") != revision("do: [{notify: {via: [lab]}}]") {
		t.Error("another spelling of the same action counts as an edit")
	}
}

func TestAddress(t *testing.T) {
	c := mustLoad(t, `
email_domain: example.org
users: {alice: {email: a@example.com, slack: U1}}
notifiers:
  mail: {type: email, host: 127.0.0.1, from: gpu@example.org, to: me@example.org}
  lab: {type: slack, token: xoxb-1, channel: C1}
  hook: {type: webhook, url: "http://127.0.0.1:1/"}
`)
	for _, tc := range [][3]string{
		{"mail", "alice", "a@example.com"}, {"mail", "bob", "bob@example.org"}, {"lab", "alice", "U1"},
		{"lab", "bob", ""}, {"hook", "alice", ""}, {"none", "alice", ""},
		{"mail", "", ""}, {"mail", "x@example.com,bob", ""}, {"mail", "bob\nBcc:x", ""},
	} {
		if got, ok := c.Address(tc[0], tc[1]); got != tc[2] || ok != (tc[2] != "") {
			t.Errorf("Address(%q, %q) = %q, %v; want %q", tc[0], tc[1], got, ok, tc[2])
		}
	}
}
