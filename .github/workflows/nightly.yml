name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  DENO: npx -y deno@2.9.6
  NO_COLOR: "1"
  TEST_THOROUGH: "1"

jobs:
  slow:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Mutations, line: $DENO run -A tools/mutations.ts }
          - { name: Soak, line: $DENO task bench soak }
          - { name: Long simulation, line: $DENO run -A bench/simulation.ts 1000000 }
          - { name: Thorough suite, line: $DENO task test }
          - { name: Classic store, line: TEST_DOCKER=classic $DENO task test }
          - { name: Docker 20.10, line: TEST_DOCKER=oldest $DENO task test }
          - { name: Podman 5, line: TEST_PODMAN=5 $DENO task test }
    # Private engines need root on Debian, which a privileged container gives.
    container:
      image: node:22-bookworm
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
      - run: apt-get update && apt-get install --yes --no-install-recommends zstd
      - run: ${{ matrix.line }}
