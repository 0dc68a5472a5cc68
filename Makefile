# PKG narrows test, test-unit and lint, and TESTFLAGS goes to `go test`:
#   make test PKG=./internal/queue TESTFLAGS='-run Lease -v'
PKG ?= ./...
TESTFLAGS ?=
SEED ?= 1
FAULTS ?= 250
CHAOSFLAGS ?=
COMMITS ?= 2000
SEQUENCES ?= 200
STEPS ?= 8
# CASES narrows bench, and BENCHFLAGS goes to it (-help lists them):
#   make bench CASES=one-push,first-deploy BENCHFLAGS='-rounds 10 -profile .tools/profiles'
CASES ?= all
BENCHFLAGS ?=

# As releases are built: static, and with no debug information, which is also much
# quicker to compile and link. All targets share one build cache.
export CGO_ENABLED = 0
export GOFLAGS += -trimpath -gcflags=all=-dwarf=false -ldflags=-w

.PHONY: build dist generate demo chaos soak differential bench test test-unit race lint clean

build:
	go build -o bin/ ./cmd/...

dist:
	@scripts/setup.sh test
	scripts/dist.sh

generate:
	scripts/generate.sh

# Built, then run, because `go run` does not pass SIGTERM on.
demo:
	@scripts/setup.sh demo
	@echo "Compiling; the first time takes a few minutes."
	@go build -o .tools/demo ./test/demo
	@exec .tools/demo

chaos:
	@scripts/setup.sh test
	@go build -o .tools/chaos ./test/chaos
	@exec .tools/chaos -seed $(SEED) -faults $(FAULTS) -trace .tools/chaos-$(SEED).log $(CHAOSFLAGS)

soak:
	@scripts/setup.sh test
	@go build -o .tools/chaos ./test/chaos
	@exec .tools/chaos -soak $(COMMITS)

differential:
	@scripts/setup.sh test
	go test -count 1 -timeout 0 -v -run Generated ./test/differential -seed $(SEED) -sequences $(SEQUENCES) -steps $(STEPS)

bench:
	@scripts/setup.sh test
	@go build -o .tools/bench ./test/bench
	@exec .tools/bench -cases $(CASES) $(BENCHFLAGS)

test:
	@scripts/setup.sh test
	go test -timeout 15m $(TESTFLAGS) $(PKG)

# With -short, internal/testenv skips each test that asks it for a server or a
# program. Some of the others wait on timers, so more packages than cores run at once.
test-unit:
	go test -short -vet=off -p 6 $(TESTFLAGS) $(PKG)

race:
	@scripts/setup.sh race
	scripts/race.sh

# The linter's cache holds absolute paths. Shared between checkouts, it reports
# another's files, and misses their nolint comments once they are gone.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint:
	@scripts/setup.sh lint
	.tools/bin/actionlint .github/workflows/*.yml
	GOGC=400 GOMEMLIMIT=5GiB .tools/bin/golangci-lint run --allow-serial-runners $(PKG)

# setup-envtest leaves its folders read-only.
clean:
	[ ! -d .tools/envtest ] || chmod -R u+w .tools/envtest
	rm -rf bin dist .tools
