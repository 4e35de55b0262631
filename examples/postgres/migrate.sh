#!/bin/sh
# Applies each migration that the database has not had.
set -eu
psql -qc "create table if not exists migrations (name text primary key)"
for file in migrations/*.sql; do
  [ -n "$(psql -Atc "select 1 from migrations where name = '$file'")" ] && continue
  psql -q1 -v ON_ERROR_STOP=1 -f "$file" -c "insert into migrations values ('$file')"
  echo "applied $file"
done
