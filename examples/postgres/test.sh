#!/bin/sh
set -eu
psql -qc "truncate accounts; insert into accounts values ('till', 10)"
if psql -qc "update accounts set balance = balance - 11" 2>/dev/null; then
  echo "an overdraft was accepted" >&2
  exit 1
fi
[ "$(psql -Atc "select sum(balance) from accounts")" = 10 ]
echo "ok: an overdraft is refused"
