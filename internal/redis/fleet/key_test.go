package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestWatchersThatStartTogetherMakeOneKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "fleet.key")
	keys := make([]Key, 8)
	var starts sync.WaitGroup
	for i := range keys {
		starts.Go(func() {
			var err error
			if keys[i], err = LoadKey(path); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	for _, key := range keys {
		if key.fingerprint() != keys[0].fingerprint() {
			t.Error("the keys differ")
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

func TestKeyFiles(t *testing.T) {
	digits := strings.Repeat("ab", keySize)
	for _, c := range []struct {
		content string
		mode    os.FileMode
		want    string
	}{
		{digits, 0o600, ""},
		{digits + "\n", 0o400, ""},
		{digits + "\r\n", 0o600, ""},
		{digits, 0o640, "chmod 600"},
		{digits, 0o602, "chmod 600"},
		{"", 0o600, "copy it again"},
		{digits[2:], 0o600, "copy it again"},
		{digits + "\n" + digits, 0o600, "copy it again"},
	} {
		path := filepath.Join(t.TempDir(), "fleet.key")
		if os.WriteFile(path, []byte(c.content), 0o600) != nil || os.Chmod(path, c.mode) != nil {
			t.Fatal("cannot write the file")
		}
		key, err := LoadKey(path)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q with mode %o: %v, want %q", c.content, c.mode, err, c.want)
		}
		if shown := fmt.Sprintf("%v %#v %s %v", key, key, []any{key}, err); strings.Contains(shown, "abababab") || strings.Contains(shown, "171 171") {
			t.Errorf("the key shows in %s", shown)
		}
	}
	if _, err := LoadKey(t.TempDir()); !strings.Contains(fmt.Sprint(err), "not a regular file") {
		t.Errorf("a folder: %v", err)
	}
}
