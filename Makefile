# The targets that need more than Go install it first, and say so.
LAB := scenarios/lab
TOOLS := $(or $(LAB_TOOLS),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rollprobe/tools)
export PATH := $(TOOLS)/bin:$(PATH)
CLUSTER_TESTS := ./scenarios/internal/clustertest
SCRIPTS = $(shell grep -rlE '^\#!.*bash|^\# shellcheck shell' .ci scenarios)

.PHONY: build demo demo-kind test test-full lint accuracy cases bench soak recordings dist image clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/rollprobe ./cmd/rollprobe

demo: build
	scenarios/demo lab

demo-kind: build
	scenarios/demo kind

# lint runs go vet. The report starts no goroutine, so it needs no race detector.
test:
	$(LAB)/install test
	GORACE=atexit_sleep_ms=0 go test -short -race -vet=off ./cmd/... ./probe/... ./scenarios/...
	go test -count=1 -vet=off -tags nginx ./report/... ./probe/internal/load
	go test -count=1 -timeout 60m -tags "$(CLUSTER_TAGS)" $(CLUSTER_TESTS)

# Adds the whole catalog, and each variant of the cluster tests.
test-full: CLUSTER_TAGS := full
test-full: test
	go test -count=1 -tags nginx ./probe/internal/accesslog

lint:
	$(LAB)/install lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags accuracy,full,nginx,soak ./...
	golangci-lint run --build-tags accuracy,full,nginx,soak ./...
	shellcheck -x $(SCRIPTS)
	actionlint docs/examples/github-actions.yml

# ONLY is a pattern for the examples' names. FLAGS may hold -once, and -keep DIR or -rescore DIR, with a full path.
accuracy:
	go test -count=1 -timeout 60m -v -tags accuracy -run 'TestAccuracy/$(ONLY)' $(CLUSTER_TESTS) $(FLAGS)

# ONLY and FLAGS are as for accuracy, without -rescore.
cases:
	$(LAB)/install cases
	go test -count=1 -timeout 60m -v -tags accuracy -run 'TestCases/$(ONLY)' $(CLUSTER_TESTS) $(FLAGS)

# BENCH chooses some of the measures.
bench: build
	$(LAB)/install bench
	go run ./$(LAB)/bench $(BENCH)

soak:
	go test -count=1 -timeout 40m -v -tags soak -run TestSoak $(CLUSTER_TESTS)

# Records the catalog again for the fast tests of the analysis.
recordings:
	go test -count=1 -timeout 30m -v -tags full -run TestCatalog $(CLUSTER_TESTS) -keep $(CURDIR)/report/testdata/catalog

dist:
	scenarios/release/dist dist

image:
	scenarios/release/image dist

clean:
	rm -rf bin dist
