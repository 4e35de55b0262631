#!/bin/sh
# A project of its own spares the development database. Its containers, network and volume go when the check ends.
cd "$(dirname "$0")" || exit
exec bosn :wrap --done -- docker compose --project-name "test-$$" run --rm check
