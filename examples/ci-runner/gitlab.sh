#!/bin/sh
# Run once, as root, on a host with GitLab Runner's Docker executor. No pipeline changes.
set -eu
policy=~root/.config/bosn/config.toml
install -D -m 644 "$(dirname "$0")/config.toml" "$policy"

# The runner, its settings and its helper image must stay. Its `runner-*-cache-*` volumes go by last use, so remove any
# timer that runs `clear-docker-cache`.
echo 'keep = ["gitlab-runner*", "*/gitlab-runner-helper"]' >>"$policy"

bosn enable --ci --yes
