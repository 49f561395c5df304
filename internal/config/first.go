package config

import (
	_ "embed" // for the template
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"text/template"

	"gopkg.in/yaml.v3"

	"github.com/gpuwatch/gpuwatch/notify"
)

//go:embed first.yaml.tmpl
var firstTemplate string

// A FirstNotifier is one that [WriteFirst] is to write.
type FirstNotifier struct {
	Name, Type string
	Settings   notify.Settings
	// Missing is the key of a secret that the user will give later, if there is one.
	Missing string
}

// WriteFirst writes a config with these notifiers, and a rule that tells them of
// free GPUs. Each secret gets a private file beside it, and those of missing
// secrets are returned. It overwrites nothing, and after an error leaves nothing.
func WriteFirst(path string, notifiers []FirstNotifier) (emptyFiles []string, err error) {
	w := firstWriter{dir: filepath.Dir(path)}
	content, err := w.config(notifiers)
	if err == nil {
		err = createPrivate(path, content)
	}
	if err != nil {
		for _, file := range w.files {
			err = errors.Join(err, os.Remove(file))
		}
		return nil, fmt.Errorf("writing the config: %w", err)
	}
	return w.emptyFiles, nil
}

// A firstWriter words a config, and saves its secrets as it comes to them.
type firstWriter struct {
	dir               string
	files, emptyFiles []string
}

func (w *firstWriter) config(notifiers []FirstNotifier) (string, error) {
	var names []string
	all := &yaml.Node{Kind: yaml.MappingNode}
	for _, n := range notifiers {
		entry, err := w.notifier(n)
		if err != nil {
			return "", err
		}
		names, all.Content = append(names, n.Name), append(all.Content, literal(n.Name), entry)
	}
	var section, whole strings.Builder
	encoder := yaml.NewEncoder(&section)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(map[string]*yaml.Node{"notifiers": all}), encoder.Close()); err != nil {
		return "", err
	}
	parts := struct{ Notifiers, Names string }{section.String(), strings.Join(names, ", ")}
	err := template.Must(template.New("").Parse(firstTemplate)).Execute(&whole, parts)
	return whole.String(), err
}

// notifier lists the settings that are set, under the keys that their tags give.
func (w *firstWriter) notifier(n FirstNotifier) (*yaml.Node, error) {
	entry := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value *yaml.Node) { entry.Content = append(entry.Content, literal(key), value) }
	add("type", literal(n.Type))
	settings := reflect.ValueOf(n.Settings).Elem()
	for _, f := range fieldsOf(settings.Type()) {
		switch value := settings.FieldByIndex(f.Index); {
		case value.IsZero() && f.key != n.Missing:
		case f.secret != "":
			name, err := w.saveSecret(n.Name, f.key, value.String())
			if err != nil {
				return nil, err
			}
			add(f.key+fileSuffix, literal(name))
		case value.Kind() == reflect.Slice:
			list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
			for _, item := range value.Seq2() {
				list.Content = append(list.Content, literal(item.String()))
			}
			add(f.key, list)
		case value.Kind() == reflect.String:
			add(f.key, literal(value.String()))
		default:
			add(f.key, &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)})
		}
	}
	return entry, nil
}

// literal returns a value that reads back as s, with no variable filled in.
func literal(s string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ReplaceAll(s, "${", "$${")}
}

// saveSecret returns the name of the file. One that is there already may belong
// to another config in the folder, so it takes the next name that is free.
func (w *firstWriter) saveSecret(notifier, key, secret string) (string, error) {
	for n, name := 2, notifier+"."+key; ; n, name = n+1, fmt.Sprintf("%s-%d.%s", notifier, n, key) {
		path := filepath.Join(w.dir, name)
		if err := createPrivate(path, secret); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		if w.files = append(w.files, path); secret == "" {
			w.emptyFiles = append(w.emptyFiles, path)
		}
		return name, nil
	}
}
