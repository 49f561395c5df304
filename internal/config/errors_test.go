package config

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/rules"
)

// mistakes are files with one mistake each. A ‸ marks where it must be
// reported, and the word hunter2 stands for a secret.
var mistakes = []struct{ content, want string }{
	// Characters and syntax.
	{"sampler:\n‸\tinterval: 1s", "a tab cannot indent"},
	{"rules:\n  - name: a\n  ‸\twhen: idle", "a tab cannot indent"},
	{"sampler:\n‸\u00a0\u00a0interval: 1s", "special space U+00A0"},
	{"host:‸\u00a0a\nweb: {}", "special space U+00A0"},
	{"‸```yaml\nhost: a\n```", "Markdown"},
	{"host: a\n# caf‸\xe9\n", "save it as UTF-8"},
	{"host: a‸\x1b[2J", "control character U+001B"},
	{"host: ‸“gpu01”", "curly quotes"},
	{"‸host：gpu01", "full-width colon"},
	{"host: a\n‸state_dir /srv\nweb: {}", "a key ends with a colon"},
	{"sampler: ‸interval:1s", "colon and a space"},
	{"host: a\n‸---\nhost: b", "second document"},
	{"web: {token: ‸\"hunter2}\n", "never closed"},
	{"web: {token: $‸{TOKEN}}", `put "${NAME}" in quotes`},
	{"web:\n  token: ‸*hunter2", "unquoted *"},
	{"web:\n  token: ‸&hunter2", "unquoted &"},
	{"web:\n  token: ‸!hunter2", "unquoted !"},
	{"web:\n  token: ‸@hunter2", "in quotes"},
	{"web:\n  token: ‸#hunter2", "unquoted #"},
	{"web: {‸token:hunter2}", `key "token" needs a colon and a space`},
	{"web: {token: abc,‸hunter2}", "a comma ends a value"},
	{"web:\n  token: \"a‸\\hunter2\"", "single quotes"},
	{"rules:\n  - name: a\n    when: idle\n   ‸for: 1m", "indented like its neighbours"},
	{"rules:\n  - name: a\n    when: \"H100\" ‸in name", "other kind of quotes"},
	{"rules:\n  - name: a‸: b", "in quotes"},
	{"‸- a\n- b", "a config takes `key: value` pairs, not a list"},

	// Keys and values.
	{"‸rule: []", `unknown key "rule"; did you mean "rules"?`},
	{"history:\n  ‸max-size: 1GB", `did you mean "max_size"?`},
	{"host: a\n‸host: b", `key "host" is repeated; join it with the one on line 1`},
	{"sampler: {interval: ‸5}", "write 5s for seconds or 5m for minutes"},
	{"sampler: {interval: ‸0}", "interval must be at least 10ms"},
	{"sampler: {idle_memory: ‸3000}", "3000MiB"},
	{"sampler: {idle_memory: ‸0}", "idle_memory must be at least 1MiB"},
	{"sampler: {ignore: [chrome, ‸/usr/bin/sunshine]}", `without its folder; write "sunshine"`},
	{"sampler: {ignore: [‸gnome-*]}", "no patterns"},
	{"sampler:\n  ignore: ‸chrome, sunshine", "a list needs brackets: [chrome, sunshine]"},
	{"history: {max_size: ‸20}", "20GiB"},
	{"queue: {keep_free: ‸1.9}", `"1.9" is not a whole number`},
	{"queue: {keep_free: ‸-1}", "not a whole number from 0"},
	{"queue: {uuids: ‸maybe}", "neither true nor false"},
	{"host: ‸[a, b]", "host takes a single value, not a list"},
	{"web: {listen: ‸'http://localhost:80'}", "not HOST:PORT"},
	{"store: {redis: ‸'user:hunter2@127.0.0.1'}", "redis://127.0.0.1:6379/0"},
	{"store: {key_file: ‸k}", "a fleet needs a Redis"},
	{"compat: {pool: ‸{}}", "pool needs a Redis"},
	{"web: {token: hunter2, ‸token_file: f}", "token and token_file are both set"},
	{"web: {token: 'a‸${hunter2'}", "write $${"},
	{"state_dir: ‸~bob/x", "only ~/"},
	{"email_domain: ‸a b", "not a domain"},
	{"users: {alice: {email: ‸alice}}", "not a mail address"},
	{"users: {alice: {until: ‸friday}}", "not a date"},
	{"users: {alice: {max_gpus: ‸0}}", "at least 1"},
	{"groups: {vision: ‸{max_gpus: 2}}", "has nobody in it"},
	{"queue: {max_time: 1h, default_time: ‸2h}", "longer than max_time"},
	{"queue: {gpu_order: ‸[1, 0, 1]}", "names GPU 1 twice"},
	{"notifiers: {m: {type: command, command: x}}\nrules: [{when: idle, do: [‸{notify: {via: m, to: intruder}}]}]", "no intruder"},
	{"notifiers: {m: {type: command, command: x}}\nrules: [{when: idle, do: [{report: {via: m, to: ‸owner}}]}]", "has no owner"},
	{"notifiers: {m: {type: command, command: x}}\nrules: [{when: idle, do: [{report: {via: m, fleet: ‸true}}]}]", "not part of a fleet"},
	{"users: {‸'': {}}", "name is empty"},

	// Notifiers.
	{"notifiers: {mail: ‸{host: a}}", "needs a type; choose from"},
	{"notifiers: {mail: {type: ‸emial}}", `did you mean "email"?`},
	{"notifiers: {lab: {type: slack, ‸webhok_url: hunter2}}", `did you mean "webhook_url"?`},
	{"notifiers: {lab: {type: slack, webhook_url: ‸hunter2}}", `notifier "lab": webhook_url`},
	{"notifiers: {lab: {type: webhook, url: 'http://127.0.0.1/', format: ‸[a]}}", "single value"},

	// Rules.
	{"rules: [‸{name: a}]", `rule "a" needs when`},
	{"rules: [‸idle]", "a rule takes `key: value` pairs"},
	{"rules:\n- {name: a, when: idle}\n- {name: ‸a, when: idle}", `line 2 is named "a" too`},
	{"rules: [{name: ‸built-in-launch, when: idle}]", "built-in rule"},
	{"rules: [{each: ‸prozess, when: pid > 1, do: reap}]", `did you mean "process"?`},
	{"rules: [{on: [job.failed, ‸job.faild]}]", `unknown event type "job.faild"; did you mean "job.failed"?`},
	{"rules:\n- when: idle\n  backoff: ‸1m, 2m", "a list needs brackets: [1m, 2m]"},
	{"rules: [{when: idle, repeat: [1m, ‸0]}]", "at least"},
	{"rules: [{on: ‸[], when: 'true'}]", "`on` lists no type"},
	{"rules: [{on: job.failed, ‸for: 1m}]", "for cannot be used with `on`"},
	{"rules: [{on: job.failed, ‸each: gpu}]", "each cannot be used with `on`"},
	{"rules: [{each: host, when: cpu > 1, ‸min_gpus: 2}]", "min_gpus counts GPUs"},

	// Expressions.
	{"rules:\n- when: idle and ‸utl < 10", `unknown field "utl"; did you mean "util"?`},
	{"rules:\n- when: \"name == \\\"显卡\\\" and ‸utl < 10\"", `"utl"`},
	{"rules:\n- when: 'name == ''utl'' and ‸utl < 10'", `"utl"`},
	{"rules:\n- when: &e  idle\n    and ‸utl < 10", `"utl"`},
	{"rules:\n- when: > # idle\n    idle and\n\n    ‸utl < 10\n", `"utl"`},
	{"rules:\r\n- {name: 空闲, when: memory_free > 20GiB and ‸utl < 10}\r\n", `"utl"`},
	{"rules:\n- when: index ‸= 0", "=="},
	{"rules:\n- when: ‸! idle", "unquoted !"},
	{"rules:\n- when: ‸!idle and healthy", "unquoted !"},
	{"rules:\n- when: ‸!idle", "unquoted !"},
	{"rules:\n- when: ‸!(idle)", "unquoted !"},
	{"rules:\n- when: ‸!idle&&util>1", "unquoted !"},
	{"rules:\n- when: name == \"card ‸#2\"", "unquoted #"},
	{"rules:\n- when: idle ‸# and temp < 60", "unquoted #"},

	// Actions.
	{hook + "rules: [{when: idle, do: {notify: [lab, ‸lba]}}]", `unknown notifier "lba"; did you mean "lab"?`},
	{hook + "rules: [{when: idle, do: [‸lab]}]", "write `notify: lab`"},
	{hook + "rules: [{when: idle, do: [‸{notify: lab, launch: true}]}]", "one action"},
	{hook + "rules: [{when: idle, do: {notify: ‸{to: owner}}}]", "notify needs a notifier"},
	{"rules: [{when: idle, do: {notify: ‸mail}}]", "define it under notifiers"},
	{"rules: [{when: idle, do: [‸lanch]}]", `did you mean "launch"?`},
	{"rules: [{when: idle, do: [‸exec]}]", "exec needs a command"},
	{"rules: [{when: idle, do: {exec: ‸[]}}]", "command is empty"},
	{"rules: [{when: idle, do: {launch: ‸false}}]", "cannot be turned off"},
	{"rules: [{on: job.failed, do: [‸launch]}]", "each: gpu"},
	{"rules: [{each: host, when: cpu > 1, do: [‸allocate: {user: bob}]}]", "each: gpu"},
	{"rules: [{when: idle, resolved: [‸launch]}]", "only notify, exec and report"},
	{"rules: [{when: idle, do: [‸reap]}]", "set each to process or lease"},

	// Templates.
	{hook + "rules:\n- when: idle\n  do:\n    notify:\n      via: lab\n      message: ‸{{.Host}}", "needs quotes"},
	{hook + "rules: [{when: idle, do: {notify: {via: lab, subject: 'on {{‸.Hots}}'}}}]", `unknown field "Hots"; did you mean "Host"?`},
	{hook + "rules:\n- when: idle\n  do:\n    notify:\n      via: lab\n      message: |\n        é\n        {{range .GPUs}}{{‸.util}}{{end}}", `did you mean "Util"?`},
	{hook + "rules: [{when: idle, do: {notify: {via: lab, message: '‸{{host}}'}}}]", "as in {{.Host}}"},
	{hook + "rules: [{when: idle, do: {notify: {via: lab, message: '‸{{range 9999}}{{$.Text}}{{end}}'}}}]", "64 KiB"},
	{hook + "rules: [{when: idle, do: {notify: {via: lab, message: '‸{{if 1}}{{range 99999999999}}{{end}}{{end}}'}}}]", "steps"},
}

func TestMistakesAreNamedWithTheirPlace(t *testing.T) {
	for _, m := range mistakes {
		before, after, _ := strings.Cut(m.content, "‸")
		lastLine := before[strings.LastIndex(before, "\n")+1:]
		at := fmt.Sprintf("c.yaml:%d:%d: ", strings.Count(before, "\n")+1, len([]rune(lastLine))+1)
		_, err := Parse("c.yaml", []byte(before+after))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, at) || !strings.Contains(got, m.want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("%q\n got: %s\nwant: %s…%s…", m.content, got, at, m.want)
		}
	}
}

func TestAllErrorsAtOnceInOrder(t *testing.T) {
	_, err := Parse("c.yaml", []byte(`rules:
  - when: utl < 10
    for: 5
    do: [{notify: mial}]
notifiers:
  mail: {type: email, prot: 25}
hots: a
host: ${NOT_SET}
`))
	got := regexp.MustCompile(`(?m)^c.yaml:(\d+:\d+): .*$`).ReplaceAllString(fmt.Sprint(err), "$1")
	if want := "2:11\n3:10\n4:19\n6:23\n7:1\n8:7"; got != want {
		t.Errorf("got:\n%v\nwant errors at:\n%s", err, want)
	}
}

func manyRules(n int) string {
	return "rules:\n" + strings.Repeat("- {when: idle}\n", n)
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, tc := range []struct{ content, want string }{
		{strings.Repeat("#", 1<<20+1), "limit of 1 MiB"},
		{manyRules(5001), "c.yaml:5002:3: 5001 rules are over the limit of 5000"},
		{bomb, "aliases expand"},
		{"rules:\n- when: &a " + strings.Repeat("util<9 or ", 150) + "idle\n" + strings.Repeat("- when: *a\n", 4999), "expressions beyond the limit of 1 MiB"},
		{"rules: &a [*a]", "limit of 32 levels"},
		{"web: &a {<<: *a}", "limit of 32 levels"},
		{"host: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "limit of 32 levels"},
		{"host: " + strings.Repeat("[", 20000), "limit of 32 levels"},
		{"rules: [" + strings.Repeat("a,", 2000) + "]", "stopped after 500 errors"},
		{strings.Repeat("k", 1000) + ": 1", "…"},
	} {
		if _, err := Parse("c.yaml", []byte(tc.content)); !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%.40q: got %.200v, want %q", tc.content, err, tc.want)
		}
	}
	if got := len(mustLoad(t, manyRules(5000)).Rules); got != 5001 {
		t.Errorf("got %d rules, want 5000 and the built-in one", got)
	}
	if _, err := Load("/dev/zero"); !strings.Contains(fmt.Sprint(err), "limit of 1 MiB") {
		t.Errorf("an endless file: %v", err)
	}
}

// FuzzParse holds that every refusal has its place, and that whatever loads is
// good for the engine.
func FuzzParse(f *testing.F) {
	f.Add([]byte(everything))
	f.Add([]byte(starter))
	for _, m := range mistakes {
		f.Add([]byte(strings.Replace(m.content, "‸", "", 1)))
	}
	placed := regexp.MustCompile(`^c\.yaml:[1-9]\d*:[1-9]\d*: \PC`)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("c.yaml", data)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				if !placed.MatchString(line) {
					t.Fatalf("an error without a place: %q", line)
				}
			}
			return
		}
		c.Lint(nil)
		if _, err := rules.NewEngine(c.EngineRules()); err != nil && c.Unresolved("rules") == nil {
			t.Fatalf("loaded, but the engine refuses it: %v", err)
		}
	})
}

// fullFile repeats an item, numbered, until the file is as large as it may be.
func fullFile(head, item string) string {
	var b strings.Builder
	b.WriteString(head)
	for n := 0; b.Len()+2*len(item) < maxFileSize; n++ {
		b.WriteString(strings.ReplaceAll(item, "@N", fmt.Sprint(n)))
	}
	return b.String()
}

func BenchmarkParse(b *testing.B) {
	for name, content := range map[string]string{
		"built-in": "", "typical": everything, "5000 rules": manyRules(5000),
		"1 MiB of rules": fullFile("notifiers: {note: {type: command, command: cat}}\nrules:\n", `
  - name: rule-@N
    when: memory_free > 20GiB and avg_over(util, 5m) < 10 and temp < @N and not leased  # a remark
    for: 2m
    do:
      - notify: {via: note, subject: "GPUs {{.GPUs}} are free", message: "{{.Text}}"}
`),
		"1 MiB of tests": fullFile("rules:\n", "- when: "+strings.Repeat("util<9 or ", 400)+"temp>@N\n"),
		"1 MiB of names": fullFile("sampler:\n  ignore:\n", "  - p@N\n"),
		"1 MiB of users": fullFile("users:\n", "  u@N: {email: u@N@example.org}\n"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("c.yaml", []byte(content)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
