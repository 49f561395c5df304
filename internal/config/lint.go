package config

import (
	"os"
	"slices"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// Lint returns a line for each thing that is valid but probably not meant.
// With a snapshot it also holds the rules against this machine's cards.
func (c *Config) Lint(s *sampler.Snapshot) []string {
	found := findings{file: c.findings.file, warnings: slices.Clone(c.findings.warnings)}
	for _, r := range c.Rules {
		if r.expr == nil {
			continue
		}
		for _, warning := range r.expr.Lint(s) {
			found.warnf(r.whenPlace, "rule %q: %s", r.Name, warning)
		}
		if r.Launches() && r.expr.AdmitsOutsiders() {
			found.warnf(r.whenPlace, "rule %q can launch a job onto a GPU that an outsider is using; add `and outsiders == 0`, or use idle", r.Name)
		}
	}
	for _, index := range c.Queue.GPUOrder {
		if s != nil && !slices.ContainsFunc(s.GPUs, func(gpu sampler.GPU) bool { return gpu.Index == index }) {
			found.warnf(c.findings.gpuOrder, "gpu_order names GPU %d, which this host does not have", index)
		}
	}
	if info, err := os.Stat(c.Path); err == nil && info.Mode()&0o004 != 0 {
		for _, at := range c.findings.secrets {
			found.warnf(at, "every user can read this secret; run chmod 600 on the file, or use ${NAME} or the key's _file form")
		}
	}
	return found.lines(found.warnings, "warning: ")
}
