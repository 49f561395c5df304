package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// leave records that a value is missing, which matters only to its users.
func (d *decoder) leave(v value, at place, format string, args ...any) {
	d.unresolved = append(d.unresolved, unresolved{finding: finding{at, fmt.Sprintf(format, args...)}, keys: v.keys})
}

func (d *decoder) leaveVariable(v value, at place, name, problem string) {
	d.unresolved = append(d.unresolved, unresolved{finding{at, "the environment variable " + name + " " + problem}, v.keys, name})
}

// expand fills in ${NAME} and ${NAME:-fallback}. $${ stands for ${ itself.
// What a variable holds is never read as YAML, nor expanded again. In a secret,
// an empty variable counts as unset: an empty token would let everyone in.
func (d *decoder) expand(v value, f field) (expanded string, ok bool) {
	var b strings.Builder
	for rest := v.node.Value; ; {
		before, after, found := strings.Cut(rest, "${")
		b.WriteString(before)
		if !found {
			d.noteExpansion(v, b.String())
			return b.String(), true
		}
		const maxLength = 4096 // keeps a value full of unclosed ${ from taking quadratic time
		inner, _, closed := strings.Cut(after[:min(len(after), maxLength)], "}")
		tail := strings.TrimPrefix(after[len(inner):], "}")
		name, fallback, hasFallback := strings.Cut(inner, ":-")
		wellFormed := closed && isVariableName(name)
		here := func() place { return d.source.place(d.source.locate(v.node, len(v.node.Value)-len(after)-len("${"))) }
		setting, set := os.LookupEnv(name)
		switch {
		case strings.HasSuffix(before, "$"):
			setting, tail = "{", after
		case f.isCommand() && (!wellFormed || strings.HasPrefix(name, "GPUWATCH_")):
			setting, tail = "${", after
		case !wellFormed:
			d.failf(here(), "a variable is written ${NAME}; for ${ itself, write $${")
			return "", false
		case setting == "" && hasFallback:
			setting = fallback
		case !set:
			d.leaveVariable(v, here(), name, "is not set; export it, or write the value here")
			return "", false
		case f.secret != "" && strings.TrimSpace(setting) == "":
			d.leaveVariable(v, here(), name, "is empty, which for a secret means that it is not set; give it a value, or write ${"+name+":-} if it may be empty")
			return "", false
		default:
			d.config.variables[name] = true
		}
		b.WriteString(setting)
		if rest = tail; b.Len() > maxFileSize {
			d.failf(v.place(), "variables expand this value beyond the limit of 1 MiB")
			return "", false
		}
	}
}

// Variables lists the environment variables whose values the config holds.
func (c *Config) Variables() []string { return slices.Sorted(maps.Keys(c.variables)) }

func isVariableName(s string) bool {
	for i, r := range s {
		if letter := r|0x20 >= 'a' && r|0x20 <= 'z'; !letter && r != '_' && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return s != ""
}

// path makes a file's name absolute, from ~ or from the config's folder.
func (d *decoder) path(v value, name string) (string, bool) {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			d.leave(v, v.place(), "~ has no meaning while HOME is not set; write the whole path")
			return "", false
		}
		return filepath.Join(home, name[1:]), true
	case strings.HasPrefix(name, "~"):
		d.failf(v.place(), "only ~/ stands for a home folder; write the whole path")
		return "", false
	case filepath.IsAbs(name):
		return name, true
	}
	return filepath.Join(filepath.Dir(d.config.Path), name), true
}

// readSecret sets a secret from the file that its _file key names.
func (d *decoder) readSecret(s section, out reflect.Value, f field) {
	const maxSecretSize = 64 << 10
	e, _ := s.get(f.key + fileSuffix)
	if s.has(f.key) {
		d.failf(e.keyPlace, "%s and %s are both set; keep one", f.key, e.name())
		return
	}
	var path string
	before := d.problems()
	if d.decode(e.value, reflect.ValueOf(&path).Elem(), field{path: true}); d.problems() > before {
		return
	}
	d.config.secretFiles = append(d.config.secretFiles, path)
	// The errors leave out the path: people put the secret itself there.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		d.leave(e.value, e.place(), "%s must name a regular file", e.name())
		return
	}
	data, err := readAtMost(path, maxSecretSize+1)
	secret := strings.Trim(toUTF8(data), "\n")
	switch {
	case err != nil:
		d.leave(e.value, e.place(), "%s cannot be read: %v; a relative path starts at the config's folder", e.name(), withoutPath(err))
	case secret == "":
		d.leave(e.value, e.place(), "the file that %s names is empty", e.name())
	case len(data) > maxSecretSize:
		d.leave(e.value, e.place(), "the file that %s names is over the limit of 64 KiB", e.name())
	case out.Kind() == reflect.Slice:
		out.Set(reflect.ValueOf(strings.Split(secret, "\n")))
	default:
		out.SetString(secret)
	}
}

// SecretFiles lists the files that secrets are read from, also those that are
// missing. They are not to be shown, since a name may be the secret itself.
func (c *Config) SecretFiles() []string { return slices.Clone(c.secretFiles) }

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// noteSecret remembers where a secret is written out in the file.
func (d *decoder) noteSecret(v value, f field) {
	typed := v.node.Value
	holdsSecret := f.secret != "" && typed != ""
	if f.secret == "password" {
		holdsSecret = strings.Contains(typed, "@") || strings.Contains(typed, "password=")
	}
	if holdsSecret && !strings.Contains(typed, "${") {
		d.secrets = append(d.secrets, v.place())
	}
}
