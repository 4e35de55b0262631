name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  DENO_VERSION: 2.9.6
  NO_COLOR: "1"

jobs:
  build:
    name: Compile
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: denoland/setup-deno@v2
        with:
          deno-version: ${{ env.DENO_VERSION }}
      - run: deno task build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Private engines need root on Debian, which a privileged container gives.
  suite:
    name: Suite on Linux (${{ matrix.bosn }})
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        bosn: [source, executable]
    container:
      image: node:22-bookworm
      # An engine cannot keep its layers on the container's own overlay, nor see loop devices made after it started.
      options: --privileged --init --volume /var/tmp --volume /dev:/dev
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade test runs earlier releases.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - if: matrix.bosn == 'source'
        run: bash .ci/run
      - if: matrix.bosn == 'executable'
        uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - if: matrix.bosn == 'executable'
        run: |
          chmod +x dist/bosn-linux-x64
          TEST_BOSN=dist/bosn-linux-x64 npx -y "deno@$DENO_VERSION" task test tests/e2e

  # The runners for macOS and Windows have no engine for Linux containers.
  systems:
    name: On ${{ matrix.system }}
    needs: build
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: macos-x64, runner: macos-15-intel }
          - { system: macos-arm64, runner: macos-15 }
          - { system: windows-x64, runner: windows-2025, extension: .exe }
    defaults:
      run:
        shell: bash
    env:
      TEST_BOSN: dist/bosn-${{ matrix.system }}${{ matrix.extension }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: denoland/setup-deno@v2
        with:
          deno-version: ${{ env.DENO_VERSION }}
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: chmod +x "$TEST_BOSN"
      - run: deno test -A --no-check tests/unit/systems_test.ts tests/unit/engineless_test.ts
      - name: Commands, as an ordinary user, on the runner's own Docker
        if: runner.os == 'Linux'
        run: deno task test tests/e2e/{run,daemon,executable,pipe}_test.ts
