# Which benchmarks to run, as a regular expression, and how long to give each.
BENCH ?= .
BENCHTIME ?= 3s

.PHONY: bench

# A peer that cannot be installed is reported as missing by its benchmarks.
bench: ## Measure gpuwatch beside a shell, gpustat, pueue and task-spooler
	-@$(MAKE) --no-print-directory --silent --keep-going $(TOOLS)/bin/gpustat $(TOOLS)/bin/pueue
	-@command -v tsp >/dev/null || apt-get install --yes --quiet task-spooler
	go test -p 1 -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) ./test/bench ./rules ./internal/core/placement ./internal/cli/report ./internal/cli/replay

# Only the peers' own programs go on PATH, and not the Python that comes with one.
$(TOOLS)/bin/gpustat $(TOOLS)/bin/pueue: $(TOOLS)/bin/%:
	micromamba create --yes --quiet --prefix $(TOOLS)/$* --override-channels --channel conda-forge $*
	mkdir -p $(@D)
	ln -sf $(TOOLS)/$*/bin/$** $(@D)
