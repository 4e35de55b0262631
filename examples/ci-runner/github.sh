#!/bin/sh
# Run once, as root, on a host with self-hosted GitHub Actions runners. No workflow changes.
set -eu
policy=~root/.config/bosn/config.toml
install -D -m 644 "$(dirname "$0")/config.toml" "$policy"

# The jobs' own images and services are caches. Runners that are themselves containers must stay.
echo 'keep = ["*actions-runner*", "github-runner*"]' >>"$policy"

bosn enable --ci --yes
