package progress

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func TestDrawsFitsAndErases(t *testing.T) {
	t.Setenv("TERM", "xterm")
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	defer terminal.Close()
	if err := pty.Setsize(terminal, &pty.Winsize{Cols: 41, Rows: 10}); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(testkit.Timeout, func() { terminal.Close() }).Stop()

	bar := New(terminal)
	bar.Set(1, 4, "\x1b日本語! and more")
	in := bufio.NewReader(screen)
	drawn, _ := in.ReadString("語"[2])
	if want := eraseLine + strings.Repeat("█", 6) + strings.Repeat("░", 18) + `  25% \x1b日本語`; drawn != want {
		t.Errorf("drew %q, want %q", drawn, want)
	}
	bar.Close()
	fmt.Fprintln(bar, "done")
	if rest, _ := in.ReadString('\n'); rest != eraseLine+"done\r\n" {
		t.Errorf("then wrote %q", rest)
	}
}

func TestNeverDrawsOnAFile(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/stderr")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	bar := New(file)
	bar.Set(1, 2, "halfway")
	bar.draw()
	fmt.Fprintln(bar, "a message")
	bar.Close()
	if got, _ := os.ReadFile(file.Name()); string(got) != "a message\n" {
		t.Errorf("wrote %q", got)
	}
}
