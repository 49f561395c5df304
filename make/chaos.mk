KILLS ?= 1000
SEED ?= 1
SAMPLES ?= 1000000
STEPS ?= 1000000

.PHONY: chaos mutants soak simulate

chaos: ## Check the promises under faults (KILLS=1000 SEED=1)
	go test -v -count=1 -timeout=0 -run UnderFaults ./test/chaos -kills=$(KILLS) -seed=$(SEED)

mutants: ## Show that the promises' tests fail when a guard is removed (MUTANT=regexp)
	go test -v -count=1 -timeout=0 -parallel=4 -run 'MutantsDie/$(MUTANT)' ./test/chaos -mutants

soak: ## Check that memory, goroutines and descriptors stay flat (SAMPLES=1000000)
	go test -v -count=1 -timeout=0 -run Soak ./test/chaos -samples=$(SAMPLES)

simulate: ## Check the promises in a model of hosts, disks and Redis (STEPS=1000000 SEED=1)
	go test -count=1 -timeout=0 ./internal/core/sim -steps=$(STEPS) -seed=$(SEED)
