name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push to a pull request ends the run for the one before.
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # Debian, because scripts/setup.sh installs Chromium with apt, and Ubuntu's is a snap.
    # The image has Go, git, make and a C compiler. --init reaps the servers that tests kill.
    container:
      image: golang:1.26-trixie
      options: --init
    env:
      GOCACHE: /go/build-cache
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Let git read the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - name: Cache Go's modules and builds
        uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            /go/build-cache
          key: go-${{ hashFiles('go.sum', 'Makefile') }}
          restore-keys: go-
      - name: Cache the test servers and linters
        uses: actions/cache@v4
        with:
          path: |
            .tools/apt
            .tools/bin
            .tools/conda
          key: tools-${{ hashFiles('scripts/setup.sh', 'scripts/etcd/go.sum') }}
      - run: .ci/run
