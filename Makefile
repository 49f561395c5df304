# go-nvml's headers declare deprecated calls, and the C compiler warns of each.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
# Tools that no package of the system provides are installed here.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuwatch-tools
export PATH := $(TOOLS)/bin:$(PATH)

BINARY = bin/gpuwatch
LINT_VERSION = 2.12.2

.PHONY: build demo test lint

build: ## Build bin/gpuwatch
	go build -ldflags "-X github.com/gpuwatch/gpuwatch/internal/version.commit=$$(git rev-parse HEAD 2>/dev/null)" -o $(BINARY) ./cmd/gpuwatch

demo: build ## Play the whole story on simulated GPUs
	@$(BINARY) demo

# With the same flags, tests and checks share what is compiled. Neither needs debug information.
test lint: export GOFLAGS := $(shell go env GOFLAGS) -race -gcflags=all=-dwarf=false

# End-to-end tests mostly wait, so more of them run at once than there are cores. lint does the vetting.
test: ## Install what the tests need, and run them all with the race detector
	scripts/install-test-programs $(TOOLS)
	GPUWATCH_TEST_STRICT=1 GORACE=atexit_sleep_ms=0 go test -vet=off -parallel 6 -timeout 20m ./...

lint: $(TOOLS)/bin/golangci-lint ## Check formatting, types and style
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	golangci-lint run

$(TOOLS)/bin/golangci-lint:
	mkdir -p $(@D)
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(TOOLS)/lint -c conda-forge golangci-lint=$(LINT_VERSION) && ln -sf ../lint/bin/golangci-lint $@; \
	else \
		GOFLAGS= GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); \
	fi

include $(wildcard make/*.mk)
