# Narrow a build with, for example: make packages ARCHES=amd64
ARCHES ?= amd64 arm64
DIST ?= dist

NFPM_VERSION = 2.48.0
NFPM ?= .tools/nfpm-$(NFPM_VERSION)/nfpm

.PHONY: packages nfpm

packages: $(NFPM)
	packaging/build '$(NFPM)' '$(DIST)' $(ARCHES)

# Prints where nfpm is, having built it if need be.
nfpm: $(NFPM)
	@echo '$(abspath $(NFPM))'

.tools/nfpm-$(NFPM_VERSION)/nfpm:
	GOBIN='$(abspath $(@D))' CGO_ENABLED=0 go install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)
