package model

import (
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text/logtail"
)

// A shell's exit codes for a program that is missing, and for one that got SIGKILL.
const notFoundCode, killedCode = 127, 137

// Explain returns the cause of an attempt that has failed, from how it ended and from
// its last lines.
func (p *Progress) Explain(lines []string) string {
	found, code := logtail.Error(lines), 0
	if p.ExitCode != nil {
		code = *p.ExitCode
	}
	exited := strings.HasPrefix(p.Reason, "exit code")
	switch {
	case code == killedCode && (exited || strings.HasPrefix(p.Reason, "killed by SIGKILL")):
		return "killed by SIGKILL, which often means that it ran out of memory (RAM)"
	case code == killedCode: // it is known who killed it
		how, _, _ := strings.Cut(p.Reason, "; ")
		return how
	case found != "":
		return found
	case !exited: // it got a signal, or did not start
		return p.Reason
	case code == notFoundCode:
		return strings.TrimSuffix("command not found: "+logtail.Last(lines), ": ")
	}
	return logtail.Last(lines)
}
