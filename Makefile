LINT_VERSION := v2.15.0
# The linter is kept outside the checkout, so that every clone uses the one build.
LINT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/golangci-lint-$(LINT_VERSION)-$(shell go env GOVERSION)/golangci-lint

# With -trimpath, clones in different directories share the build cache.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

.PHONY: test test-newest test-install lint newest pin bench redis postgres nginx chromium promtool

# A test binary with the race detector would otherwise sleep for a second as it exits.
test test-newest: export GORACE := atexit_sleep_ms=0

# A missing server or browser is a failure here, not a skip.
test test-newest: export SLUICE_REQUIRE_REDIS := 1
test test-newest: export SLUICE_REQUIRE_POSTGRES := 1
test test-newest: export SLUICE_REQUIRE_NGINX := 1
test: export SLUICE_REQUIRE_CHROMIUM := 1
test: export SLUICE_REQUIRE_PROMTOOL := 1

# Runs every test with the race detector, and the bulk tests at full size without it.
# The linter vets the same files, so go test does not.
test: GOFLAGS += -vet=off
test: redis postgres nginx chromium promtool
	@scripts/modules | scripts/each "$(CURDIR)/scripts/test-module"

# Runs the adapters' and stores' tests again with the newest libraries, as go.mod has the oldest.
test-newest: redis postgres nginx
	@scripts/newest test

# Installs each published module from the commit at HEAD, and runs it.
test-install: postgres
	@scripts/test-install

# Looks up the versions that test-newest uses.
newest:
	@scripts/newest update

# Makes the modules in PIN, by default those whose pin no longer works, require the root at COMMIT, by default HEAD.
pin:
	@scripts/pin $(or $(COMMIT),HEAD) $(PIN)

# Type-checks and lints all code, tests too. The linter's govet has every check of go vet.
lint: $(LINT)
	@scripts/modules | scripts/each sh -c \
		'go mod tidy -diff && "$(LINT)" run --allow-parallel-runners --config "$(CURDIR)/.golangci.yml" ./...'

# Measures Sluice beside other limiters, in about 17 minutes. Use an idle machine.
bench: redis postgres
	cd bench && go run .

redis postgres nginx chromium promtool:
	@scripts/need-$@

$(LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
