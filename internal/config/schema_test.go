package config

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSchemaFileIsCurrent(t *testing.T) {
	var want bytes.Buffer
	if err := WriteSchema(&want); err != nil {
		t.Fatal(err)
	}
	if readFile(t, "../../config.schema.json") != want.String() {
		t.Error("run: go run ./cmd/gpuwatch check --schema > config.schema.json")
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile("../../config.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	examples, _ := filepath.Glob("../../examples/*.yaml")
	valid := map[string]bool{
		everything: true, starter: true, "": true,
		hook + "rules: {on: job.failed, do: {notify: lab}}": true,
		"rules: [{when: idle, for: 5 min, do: reap, x: 1}]": false,
		"sampler: {interval: 5}":                            false,
		"queue: {keep_free: 1.9}":                           false,
		"rules: [{on: job.faild}]":                          false,
		"rules: [{when: idle, do: [lanch]}]":                false,
		"notifiers: {a: {type: slack, host: h}}":            false,
		"notifiers: {a: {type: pigeon}}":                    false,
	}
	for _, path := range append(examples, "../../config.example.yaml") {
		valid[readFile(t, path)] = true
	}
	for content, want := range valid {
		var document any
		if err := yaml.Unmarshal([]byte(content), &document); err != nil {
			t.Fatal(err)
		}
		_, loadErr := Parse("c.yaml", []byte(content))
		if schemaErr := compiled.Validate(document); (schemaErr == nil) != want || (loadErr == nil) != want {
			t.Errorf("%s\nwant valid: %v\nschema: %v\nloader: %v", content, want, schemaErr, loadErr)
		}
	}
}

func TestManualNamesEveryKeyAndField(t *testing.T) {
	manual := readFile(t, "../../docs/config.md")
	var names []string
	for _, v := range []any{Config{}, Sampler{}, Store{}, History{}, Web{}, Queue{}, Compat{}, Pool{}, User{}, ruleKeys{}, Action{}, Notify{}, Allocate{}, Reap{}, Exec{}} {
		for _, f := range fieldsOf(reflect.TypeOf(v)) {
			names = append(names, f.key)
		}
	}
	for _, v := range []any{view{}, gpuView{}, processView{}} {
		names = append(names, viewFields(reflect.TypeOf(v).String())...)
	}
	for _, name := range names {
		if !strings.Contains(manual, name+"`") && !strings.Contains(manual, "`"+name+".") {
			t.Errorf("docs/config.md does not mention %s", name)
		}
	}
}
