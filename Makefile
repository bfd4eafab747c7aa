PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
# TAGS=static leaves out the run-time loading of C libraries, and with it adapters and PMIx.
TAGS    ?=
BUILD    = CGO_ENABLED=0 go build -trimpath -tags '$(TAGS)' -ldflags '-X github.com/gobtl/gobtl/internal/version.stamped=$(VERSION)'
LINT     = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build run test test-race test-system soak lint bench compare install dist clean

build:
	$(BUILD) -o bin/ ./cmd/...

run: build
	bin/btl_latency
	bin/btl_bw
	bin/btl_bibw

# Two packages at once would have their ranks compete for the cores of a small machine.
test:
	CGO_ENABLED=0 go test -p 1 ./...

test-race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -p 1 -race -short ./...

# Needs root and Debian.
test-system: build
	scripts/test-system

# Each check runs four programs.
soak:
	go test ./btl -run '^TestRandomPrograms$$' -timeout 0 -rapid.checks 2500

lint:
	go vet -tags system ./...
	GOARCH=arm64 go vet -tags static ./...
	go run $(LINT) run

bench:
	go test -p 1 -run '^$$' -bench . -benchtime 300ms ./...

# Needs root, gcc and micromamba, and nothing else running. ARGS=-h lists the options.
compare:
	@mkdir -p bin
	bench/peers/compare $(ARGS) >bin/compare.txt; status=$$?; cat bin/compare.txt; exit $$status
	$(if $(ARGS),,bench/peers/draw bin/compare.txt docs/peers.svg)

install:
	$(BUILD) -o '$(DESTDIR)$(PREFIX)/bin/' ./cmd/...

dist: dist-amd64 dist-arm64

dist-%:
	rm -rf dist/gobtl-$(VERSION)-linux-$*
	GOOS=linux GOARCH=$* $(BUILD) -o dist/gobtl-$(VERSION)-linux-$*/bin/ ./cmd/...
	cp -r README.md CHANGELOG.md device-params.ini docs examples dist/gobtl-$(VERSION)-linux-$*/
	tar -C dist --remove-files -czf dist/gobtl-$(VERSION)-linux-$*.tar.gz gobtl-$(VERSION)-linux-$*

clean:
	rm -rf bin dist
