package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/notify"
)

func firstNotifiers(password string) []FirstNotifier {
	const odd = "*o'neil${HOME}#1@example.org"
	return []FirstNotifier{
		{Name: "mail", Type: "email", Missing: "password", Settings: &notify.EmailSettings{
			Host: "::1", Port: 465, Username: "yes: no", Password: password, From: odd, To: []string{odd}}},
		{Name: "slack", Type: "slack", Settings: &notify.SlackSettings{WebhookURL: "https://hooks.example.org/hunter2"}},
	}
}

func TestAFirstConfigIsCleanAndKeepsItsSecretsApart(t *testing.T) {
	dir := t.TempDir()
	path, taken := filepath.Join(dir, "config.yaml"), filepath.Join(dir, "mail.password")
	writeFile(t, taken, "another's", 0o600)
	if empty, err := WriteFirst(path, firstNotifiers(" hunter2 ${x}")); err != nil || empty != nil {
		t.Fatal(empty, err)
	}
	c, err := Load(path)
	if err != nil || c.Unresolved() != nil || len(c.Lint(nil)) > 0 || len(c.Variables()) > 0 || c.Written() != 1 {
		t.Fatalf("not clean as written: %+v, %v", c, err)
	}
	if via := c.Rules[0].Do[0].Notify.Via; !slices.Equal(via, []string{"mail", "slack"}) {
		t.Errorf("the rule tells %q", via)
	}
	for name, want := range map[string]string{
		"mail.password": "another's", "mail-2.password": " hunter2 ${x}", "slack.webhook_url": "/hunter2", "config.yaml": "password_file: mail-2.password",
	} {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil || info.Mode() != 0o600 || !strings.Contains(string(data), want) || strings.Contains(string(data), "hunter2") != strings.Contains(want, "hunter2") {
			t.Errorf("%s holds %q: %v, %v", name, data, info, err)
		}
	}
}

func TestAMissingSecretGetsAnEmptyFileAndAFailureLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "config.yaml")
	if empty, err := WriteFirst(path, firstNotifiers("")); err != nil || !slices.Equal(empty, []string{filepath.Join(dir, "mail.password")}) {
		t.Fatal(empty, err)
	}
	if c, err := Load(path); err != nil || len(c.Blocked()) != 1 {
		t.Errorf("only mail should wait for its secret: %+v, %v", c, err)
	}
	_, err := WriteFirst(path, firstNotifiers("pw"))
	if files, _ := os.ReadDir(dir); err == nil || len(files) != 3 {
		t.Errorf("a second time: %v, and there are %v", err, files)
	}
}
