package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

var errNoAnswer = errors.New("the input ended before an answer, so nothing was written")

// A Terminal puts questions to a person.
type Terminal struct {
	fd  int
	in  *bufio.Reader
	out io.Writer
}

// OpenTerminal returns nil unless a person can both see a question and answer it.
func OpenTerminal(in io.Reader, out io.Writer) *Terminal {
	keyboard, _ := in.(*os.File)
	screen, _ := out.(*os.File)
	if keyboard == nil || screen == nil || !term.IsTerminal(int(keyboard.Fd())) || !term.IsTerminal(int(screen.Fd())) {
		return nil
	}
	return &Terminal{fd: int(keyboard.Fd()), in: bufio.NewReader(in), out: out}
}

// Confirm asks a question to which Enter says yes, and Ctrl-D no.
func (t *Terminal) Confirm(ctx context.Context, question string) (yes bool, err error) {
	err = t.repeat(ctx, question+" [Y/n] ", func(line string) error {
		switch strings.ToLower(strings.TrimSpace(line)) {
		case "", "y", "yes":
			yes = true
		case "n", "no":
		default:
			return errors.New("type y or n")
		}
		return nil
	})
	if errors.Is(err, errNoAnswer) {
		return false, nil
	}
	return yes, err
}

// ask asks until take accepts the answer. Enter alone gives the suggestion.
func (t *Terminal) ask(ctx context.Context, question, suggestion string, take func(answer string) error) error {
	if suggestion != "" {
		question += " [" + text.Line(suggestion) + "]"
	}
	return t.repeat(ctx, question+": ", func(line string) error { return take(cmp.Or(strings.TrimSpace(line), suggestion)) })
}

// askSecret does not show what is typed. term.ReadPassword would leave the echo
// off after Ctrl-C, and would not see what was typed ahead.
func (t *Terminal) askSecret(ctx context.Context, question string, take func(answer string) error) error {
	before, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	if err == nil {
		silent := *before
		silent.Lflag = silent.Lflag&^unix.ECHO | unix.ECHONL
		err = unix.IoctlSetTermios(t.fd, unix.TCSETS, &silent)
	}
	if err != nil {
		return fmt.Errorf("hiding what is typed: %w", err)
	}
	defer func() { _ = unix.IoctlSetTermios(t.fd, unix.TCSETS, before) }() // fails only if the terminal is gone
	return t.repeat(ctx, question+" (not shown): ", take)
}

func (t *Terminal) repeat(ctx context.Context, prompt string, take func(line string) error) error {
	for {
		fmt.Fprint(t.out, prompt)
		line, err := t.readLine(ctx)
		if err != nil {
			fmt.Fprintln(t.out)
			return err
		}
		if err = take(line); err == nil {
			return nil
		}
		say(t.out, "  %v", err)
	}
}

// readLine leaves a read behind when ctx ends, after which t is of no more use.
func (t *Terminal) readLine(ctx context.Context) (string, error) {
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		if line, err := t.in.ReadString('\n'); err == nil {
			lines <- strings.TrimRight(line, "\r\n")
		}
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case line, ok := <-lines:
		if !ok {
			return "", errNoAnswer
		}
		return line, nil
	}
}

// say prints a line, which may quote the user or a server.
func say(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, text.Line(fmt.Sprintf(format, args...)))
}
