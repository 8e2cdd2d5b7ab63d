# The library, and the modules beside it that keep heavy dependencies out of it.
MODULES := $(shell scripts/modules)
BROWSER_TESTS := internal/browsertest
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/.bin/$(LINT_VERSION)/golangci-lint

.PHONY: test test-newest test-install lint newest pin bench redis nginx chromium

# Runs every test with the race detector. A missing Redis, nginx or browser is a failure here, not a skip.
test: redis nginx chromium
	@set -e; for module in $(filter-out $(BROWSER_TESTS),$(MODULES)); do \
		(cd $$module && SLUICE_REQUIRE_REDIS=1 SLUICE_REQUIRE_NGINX=1 go test -race ./...); \
	done
	@# Never from the cache, which cannot see the browser or the example that they build.
	cd $(BROWSER_TESTS) && SLUICE_REQUIRE_REDIS=1 SLUICE_REQUIRE_CHROMIUM=1 go test -race -count=1 ./...

# Runs the adapters' and stores' tests again with the newest libraries, as go.mod has the oldest.
test-newest: redis nginx
	@scripts/newest test

# Installs each published module from the commit at HEAD, and runs it.
test-install:
	@scripts/test-install

# Looks up the versions that test-newest uses.
newest:
	@scripts/newest update

# Makes the other published modules require the root at COMMIT, by default HEAD.
pin:
	@scripts/pin $(COMMIT)

# Type-checks and lints all code, tests too.
lint: $(LINT)
	@set -e; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go vet ./... && go mod tidy -diff && $(LINT) run --config $(CURDIR)/.golangci.yml ./...); \
	done

# Measures Sluice beside other limiters, in about 17 minutes. Use an idle machine.
bench: redis
	cd bench && go run .

redis:
	@scripts/need-redis

nginx:
	@scripts/need-nginx

chromium:
	@scripts/need-chromium

$(LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
