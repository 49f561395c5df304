package runner

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// This file tells the attempts in a log apart, and reads the end of each.

const (
	// maxAttemptTail has room for a traceback, and a launcher's report after it.
	maxAttemptTail = 32 << 10
	maxScript      = 4 << 20
)

// A beginning is what a supervisor notes as an attempt starts. That of a first
// attempt has no file if it is zero.
type beginning struct {
	// Offset is where the attempt's output starts.
	Offset int64 `json:"offset"`
	// Heading is the length of what the supervisor wrote before that.
	Heading       int64 `json:"heading"`
	ScriptChanged bool  `json:"script_changed"`
}

func beginningName(attempt int) string { return fmt.Sprintf("%d.beginning", attempt) }

// Digest returns a short hash of a script, or nothing if path, as seen from dir, is no
// small, readable file.
func Digest(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxScript {
		return ""
	}
	script, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(script)
	return hex.EncodeToString(sum[:8])
}

// begin ignores errors, for none of this is worth keeping a job from its work.
func (j *Job) begin(dir jobDir, log *os.File) {
	b := beginning{ScriptChanged: j.Script != "" && Digest(j.Dir, j.Script) != j.ScriptDigest}
	b.Offset, _ = log.Seek(0, io.SeekEnd)
	if j.Heading != "" && b.Offset > 0 {
		// The attempt before may have stopped in the middle of a line.
		n, _ := fmt.Fprintf(log, "\ngpuwatch: %s\n", j.Heading)
		b.Offset, b.Heading = b.Offset+int64(n), int64(n)
	}
	if b == (beginning{}) && j.Attempt == 1 {
		return
	}
	if file, err := dir.openFile(beginningName(j.Attempt), os.O_WRONLY|os.O_CREATE|os.O_TRUNC); err == nil {
		_ = json.NewEncoder(file).Encode(b)
		_ = file.Close()
	}
}

func (d jobDir) beginning(attempt int) (b beginning, found bool) {
	file, err := d.openFile(beginningName(attempt), os.O_RDONLY)
	if err != nil {
		return b, false
	}
	defer file.Close()
	found = json.NewDecoder(io.LimitReader(file, maxResultFile)).Decode(&b) == nil
	return b, found
}

// LogPath returns the file that takes a job's output.
func (f Folder) LogPath(output string) string {
	if output == "" {
		return filepath.Join(string(f), logName)
	}
	return output
}

// ReadAttempt returns the end of an attempt's output, and whether its script had changed
// by its start. It has no more access than the account.
func (f Folder) ReadAttempt(account *Account, output string, attempt int) (tail string, scriptChanged bool, err error) {
	file, err := f.open()
	if err != nil {
		return "", false, err
	}
	dir := jobDir{file}
	defer dir.Close()
	err = account.Do(func() error {
		own, _ := dir.beginning(attempt)
		scriptChanged = own.ScriptChanged
		log, err := dir.openLog(output)
		if err != nil {
			return err
		}
		defer log.Close()
		end, err := log.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		if own.Offset > end { // the log has been emptied since
			own.Offset = 0
		}
		if next, found := dir.beginning(attempt + 1); found && next.Offset-next.Heading >= own.Offset {
			end = min(end, next.Offset-next.Heading)
		}
		start := max(0, own.Offset, end-maxAttemptTail)
		data, err := io.ReadAll(io.NewSectionReader(log, start, max(0, end-start)))
		tail = string(data)
		return err
	})
	return tail, scriptChanged, err
}

// LastLines returns the offset at which a log's last lines begin.
func LastLines(log *os.File, lines int) (int64, error) {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil || lines <= 0 {
		return size, err
	}
	block := make([]byte, 64<<10)
	for end := size - 1; end > 0; { // a newline at the very end begins no line
		start := max(0, end-int64(len(block)))
		part := block[:end-start]
		if _, err := log.ReadAt(part, start); err != nil {
			return 0, err
		}
		if count := bytes.Count(part, []byte{'\n'}); count < lines {
			lines, end = lines-count, start
			continue
		}
		for i, b := range slices.Backward(part) {
			if b != '\n' {
				continue
			}
			if lines--; lines == 0 {
				return start + int64(i) + 1, nil
			}
		}
	}
	return 0, nil
}
