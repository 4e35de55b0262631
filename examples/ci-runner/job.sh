#!/bin/sh
# Usage: job.sh TASK [ARG...], from the checkout.
# Exits 75 if bosn failed and the task did not, so that the CI system can report or retry that apart.
task=${1:?name a task}
shift
result=$(mktemp) || exit

bosn run --task "$task" --result "$result" -- "$@"
status=$?
grep -q '"source":"command"' "$result" || status=75
rm "$result"

# A checkout that the next job reuses should keep its caches. Set this where each job gets a new one.
[ -z "$THROWAWAY_CHECKOUT" ] || bosn :done

# For node_exporter's textfile collector, which must never see half a file.
if [ -n "$METRICS_DIR" ]; then
  bosn status --prometheus >"$METRICS_DIR/bosn.$$" && mv "$METRICS_DIR/bosn.$$" "$METRICS_DIR/bosn.prom"
fi
exit $status
