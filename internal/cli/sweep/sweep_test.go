package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
)

func TestExpand(t *testing.T) {
	for _, tc := range []struct {
		command string
		options sweep.Options
		want    []string
	}{
		{"echo {index} {}", sweep.Options{}, []string{"echo|{index}|{}"}},
		{"f{index}", sweep.Options{Array: "1, 3,5-6"}, []string{"f1 #1", "f3 #3", "f5 #5", "f6 #6"}},
		{"true", sweep.Options{Array: "0-5:2"}, []string{"true #0", "true #2", "true #4"}},
		{"--lr={lr} {批次}", sweep.Options{Params: []string{"lr=0.1, 0.01", "批次=8,16"}},
			[]string{"--lr=0.1|8", "--lr=0.1|16", "--lr=0.01|8", "--lr=0.01|16"}},
		{`{"lr":{lr}} {other} {{lr}} {lr`, sweep.Options{Params: []string{"lr=1"}}, []string{`{"lr":1}|{other}|{1}|{lr`}},
		{"{a}{b}", sweep.Options{Params: []string{"a={b}", "b=x=y z"}}, []string{"{b}x=y z"}},
		{"{a}-{index}", sweep.Options{Array: "7-8", Params: []string{"a=x,y"}}, []string{"x-7 #7", "x-8 #8", "y-7 #7", "y-8 #8"}},
		{"", sweep.Options{Lines: []sweep.Line{{Number: 1, Text: "a | b"}, {Number: 3, Text: "c {n}"}}, Params: []string{"n=1"}}, []string{"a | b", "c 1"}},
	} {
		members, err := sweep.Expand(strings.Fields(tc.command), tc.options)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, m := range members {
			s := strings.Join(m.Args, "|")
			if m.Index != nil {
				s += fmt.Sprintf(" #%d", *m.Index)
			}
			got = append(got, s)
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", tc.command, diff)
		}
	}
}

func TestValuesFillNames(t *testing.T) {
	members, err := sweep.Expand([]string{"{lr}"}, sweep.Options{Array: "3", Params: []string{"lr=0.1"}, Name: "lr {lr}", Output: "${lr}/{lr}-{index}.log"})
	if err != nil {
		t.Fatal(err)
	}
	if m := members[0]; m.Name != "lr 0.1" || m.Output != "${lr}/0.1-3.log" {
		t.Errorf("got %+v", m)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestExpandRefuses(t *testing.T) {
	for want, options := range map[string]sweep.Options{
		"8-1 runs backwards":          {Array: "8-1"},
		"a number is missing":         {Array: "1,"},
		`"1.5" is not a whole number`: {Array: "1.5"},
		"is at least 1":               {Array: "1-8:0"},
		"a step follows a range":      {Array: "1:8"},
		"has 2 twice":                 {Array: "1-3,2"},
		"use --max-running":           {Array: "1-8%2"},
		"over the limit of 100000":    {Array: "0-9223372036854775807"},
		"too large":                   {Array: "9223372036854775808"},
		"has 100002 jobs":             {Array: "0-50000", Params: []string{"lr=1,2"}},
		"write {rate} in the command": {Params: []string{"rate=1"}},
		"is not NAME=VALUE":           {Params: []string{"lr"}},
		"has an empty value":          {Params: []string{"lr=1,"}},
		"is given twice":              {Params: []string{"lr=1", "lr=2"}},
		"--array fills {index}":       {Array: "1", Params: []string{"index=1"}},
		"leave out the one after --":  {Lines: []sweep.Line{{Number: 1, Text: "true"}}},
	} {
		_, err := sweep.Expand([]string{"train", "{lr}", "{index}"}, options)
		wantError(t, err, want)
	}
	_, err := sweep.Expand(nil, sweep.Options{})
	wantError(t, err, "there is no command")
}

// The largest of these could not be expanded in any memory.
func TestAnOversizedSweepIsRefusedBeforeItIsMade(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	for want, tc := range map[string]struct {
		arg     string
		options sweep.Options
	}{
		"69":        {long, sweep.Options{Array: "1-700"}},
		"78":        {strings.Repeat(">", 128), sweep.Options{Array: "1-100000"}},
		"9770":      {"true", sweep.Options{Array: "1-100000", Output: long}},
		"146484379": {strings.Repeat("{a}", 15000), sweep.Options{Array: "1-100000", Params: []string{"a=" + long}}},
	} {
		_, err := sweep.Expand([]string{tc.arg}, tc.options)
		wantError(t, err, "take "+want+" MiB, over the limit of 64 MiB")
	}
}

func TestTheLargestSweepIsAccepted(t *testing.T) {
	members, err := sweep.Expand([]string{"true"}, sweep.Options{Array: "1-100000"})
	if err != nil || len(members) != sweep.MaxMembers {
		t.Errorf("got %d members, %v", len(members), err)
	}
}

func TestReadLinesAsEditorsSaveThem(t *testing.T) {
	const clean = "# runs\npython a.py --name 模型\n\n  \t\n  echo '#1'  "
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	files := []string{clean, crlf, "\uFEFF" + crlf + "\r\n"}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, bom := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			file, err := unicode.UTF16(order, bom).NewEncoder().String(crlf)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
	}
	for _, file := range files {
		got, err := sweep.ReadLines(strings.NewReader(file))
		if err != nil || !slices.Equal(got, []sweep.Line{{Number: 2, Text: "python a.py --name 模型"}, {Number: 5, Text: "echo '#1'"}}) {
			t.Errorf("%q gave %v, %v", file, got, err)
		}
	}
}

func TestReadLinesRefuses(t *testing.T) {
	for want, file := range map[string]string{
		"no commands":                   "# nothing\n",
		"line 2 has a NUL":              "ls\na\x00",
		"line 1 has a carriage return":  "# old\rls\r",
		"line 3 ends in a backslash":    "ls\n\ntrain \\\n --lr 1",
		"line 2 is over the limit":      "ls\n" + strings.Repeat("x", 128<<10) + "\n",
		"line 100001 is past the limit": strings.Repeat("ls\n", sweep.MaxMembers+1),
	} {
		_, err := sweep.ReadLines(strings.NewReader(file))
		wantError(t, err, want)
	}
}

func TestParseJobs(t *testing.T) {
	got, err := sweep.ParseJobs([]string{"7", "3-9", "1,2", "gpu-02:7,8-9", "4"})
	if err != nil || fmt.Sprint(got) != "[{ 7 7} { 3 9} { 1 1} { 2 2} {gpu-02 7 7} {gpu-02 8 9} { 4 4}]" {
		t.Errorf("got %v, %v", got, err)
	}
	for word, want := range map[string]string{
		"": "a number is missing", "-3": "a number is missing", "0": "ids start at 1", "9-3": "runs backwards",
		"train": `"train" is not a whole number`, ":7": "the host is missing",
	} {
		_, err := sweep.ParseJobs([]string{word})
		wantError(t, err, want)
	}
}
