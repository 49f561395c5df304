package cmdline

import (
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// findScript returns the first script that the calls run, and its digest. It passes
// over those that only set the shell up.
func (p *Parser) findScript(calls []call) (path, digest string) {
	if p.dir == "" {
		return "", ""
	}
	folder := ""
	for _, c := range calls {
		name, ok := c.script()
		switch {
		case c.is("cd") && len(c.args) == 2 && known(c.args[1]) && c.args[1] != "-":
			folder = relativeTo(folder, c.args[1])
			continue
		case c.is("cd"):
			return "", ""
		case c.setsUp() || c.is("source", "."):
			continue
		case !ok && strings.Contains(c.args[0], "/") && (!strings.HasPrefix(c.args[0], "/") || looksLikeScript(c.args[0])):
			name = c.args[0]
		case !ok:
			continue
		}
		path = relativeTo(folder, name)
		digest, done := p.digests[path]
		if !done {
			digest = runner.Digest(p.dir, path)
			p.digests[path] = digest
		}
		if digest != "" {
			return path, digest
		}
	}
	return "", ""
}

// relativeTo is within for a folder that is itself relative, or empty.
func relativeTo(folder, path string) string {
	if folder == "" {
		return path
	}
	return within(folder, path)
}
