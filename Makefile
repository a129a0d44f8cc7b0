VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w $(if $(VERSION),-X github.com/picket-ha/picket/internal/version.release=$(VERSION:v%=%))

LINT_VERSION = 2.15.0
LINT = $(if $(filter $(LINT_VERSION),$(shell golangci-lint version --short 2>/dev/null)),golangci-lint,.tools/golangci-lint-$(LINT_VERSION)/golangci-lint)

# Narrow a run with, for example: make test PKGS=./quorum/... TESTFLAGS=-v
PKGS ?= ./...
# Never cached: the lab's tests build the daemons, which go test cannot see.
GOTEST = go test -count=1
# Without the race detector, which makes a seed ten times slower and has one thread to watch.
SIMULATE = $(GOTEST) ./tests/sim -run Seeds -timeout 0 -v -seeds

# Debian keeps the servers that tests start off an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: build demo test test-interop soak soak-lab soak-seeds mutants bench lint modules clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: build
	bin/picket demo

test: modules
	@.ci/install test
	$(GOTEST) -race $(TESTFLAGS) $(PKGS)
	$(if $(filter ./...,$(PKGS)),$(SIMULATE) 5000)

test-interop: modules
	@.ci/install test interop
	$(GOTEST) -tags interop -run '^TestInterop' -p 1 -timeout 60m $(TESTFLAGS) $(PKGS)

# The lab mostly waits, and the simulator only computes, so they run side by side.
soak: modules
	@.ci/install test
	@$(MAKE) --no-print-directory -j2 soak-lab $(if $(filter ./...,$(PKGS)),soak-seeds)

soak-lab:
	$(GOTEST) -tags soak -run '^TestSoak' -p 1 -timeout 0 -v $(TESTFLAGS) $(PKGS)

soak-seeds:
	nice $(SIMULATE) 1000000

mutants:
	go run ./tests/mutants

bench: modules
	@.ci/install test bench
	$(GOTEST) -tags bench -timeout 0 -v ./tests/bench $(TESTFLAGS)

lint: $(filter .tools/%,$(LINT))
	go vet -tags interop,soak,bench $(PKGS)
	$(LINT) run $(PKGS)

.tools/golangci-lint-$(LINT_VERSION)/golangci-lint:
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

# Tests build programs inside namespaces that have no network.
modules:
	@go mod download

clean:
	rm -rf bin dist

-include packaging/packages.mk
