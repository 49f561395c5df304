package sweep

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxLine is the longest single argument that Linux passes to a program, less
// its closing NUL. Each line becomes one argument of the shell.
const maxLine = 128<<10 - 1

// A Line is a shell command, and its number in the file.
type Line struct {
	Number int
	Text   string
}

// ReadLines reads a shell command from each line of r, as editors on any system
// save them, and skips empty lines and # comments.
func ReadLines(r io.Reader) ([]Line, error) {
	scanner := bufio.NewScanner(text.Decode(r))
	scanner.Buffer(nil, maxLine+len("\n"))
	var lines []Line
	number, size := 1, 0
	for ; scanner.Scan(); number++ {
		// Joined files have a byte order mark in the middle.
		line := strings.Trim(strings.TrimPrefix(scanner.Text(), "\uFEFF"), " \t\r")
		size += len(line)
		switch backslashes := len(line) - len(strings.TrimRight(line, `\`)); {
		case strings.ContainsRune(line, 0):
			return nil, fmt.Errorf("line %d has a NUL byte; is this a text file?", number)
		case strings.ContainsRune(line, '\r'):
			return nil, fmt.Errorf("line %d has a carriage return in the middle; save the file with LF or CRLF line ends", number)
		case line == "" || line[0] == '#':
			continue
		case backslashes%2 == 1:
			return nil, fmt.Errorf("line %d ends in a backslash, but each line is a job of its own; join the lines", number)
		case len(lines) == MaxMembers:
			return nil, fmt.Errorf("line %d is past the limit of %d commands; split the file", number, MaxMembers)
		case size > maxBytes:
			return nil, fmt.Errorf("at line %d the commands are %w", number, ErrTooLarge)
		}
		lines = append(lines, Line{number, line})
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is over the limit of 128 KiB; move it into a script", number)
	case err != nil:
		return nil, fmt.Errorf("reading line %d: %w", number, err)
	case len(lines) == 0:
		return nil, errors.New("there are no commands in it; write one on each line")
	}
	return lines, nil
}
