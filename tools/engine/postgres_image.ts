// An image of Debian's PostgreSQL on the busybox base, for tests of real databases.
import { existsSync } from "node:fs";
import { cacheDirectory, installPackages, lockCache } from "./debian.ts";
import type { DevEngine } from "./dev_engine.ts";
import { run } from "./run.ts";

// A database that is ready-made starts in a fraction of the time that `initdb` takes.
const ASSEMBLE = `
root=$1 bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)
mkdir -p "$root/bin" "$root/data" "$root/etc" "$root/tmp" "$root/var/run/postgresql"
programs="$bin/postgres $bin/psql $bin/pg_isready $bin/../lib/plpgsql.so"
cp --parents --dereference $programs $(ldd $programs | grep -o '/[^ :]*\\.so[^ :]*' | sort -u) "$root"
cp --parents -r --dereference /usr/share/postgresql/*/timezonesets /usr/share/zoneinfo/UTC "$root"
cp "$(command -v busybox)" "$root/bin" && for name in $(busybox --list); do [ -e "$root/bin/$name" ] || ln -s busybox "$root/bin/$name"; done
for name in postgres psql pg_isready; do ln -s "$bin/$name" "$root/bin/$name"; done
printf 'root:x:0:0::/:/bin/sh\\npostgres:x:65534:65534::/tmp:/bin/sh\\n' >"$root/etc/passwd"
chmod 755 "$root" && chmod 1777 "$root/tmp" "$root/var/run/postgresql" && chown 65534:65534 "$root/data"
cd / && TZ=UTC setpriv --reuid=65534 --regid=65534 --clear-groups "$bin/initdb" -D "$root/data" -U postgres -A trust --no-locale --wal-segsize=1 --no-sync
echo 'host all all all trust' >>"$root/data/pg_hba.conf"
printf "listen_addresses = '*'\\nfsync = off\\nshared_buffers = 16MB\\n" >>"$root/data/postgresql.conf"
tar --create --numeric-owner --file "$2" --directory "$root" .
`;

export const POSTGRES_IMAGE = "bosn-postgres:debian";

/** Its data is at /data, which a new volume copies. Any user may log in as `postgres`. */
export async function importPostgres({ docker }: DevEngine): Promise<string> {
  const archive = `${cacheDirectory()}/postgres-root.tar`;
  if (!existsSync(archive)) {
    await installPackages(() => existsSync("/usr/lib/postgresql") ? [] : ["postgresql"]);
    using _lock = await lockCache();
    const root = await Deno.makeTempDir({ dir: "/var/tmp" });
    try {
      if (!existsSync(archive)) await run("sh", ["-ec", ASSEMBLE, "assemble", root, `${archive}.partial`]);
      if (!existsSync(archive)) await Deno.rename(`${archive}.partial`, archive);
    } finally {
      await Deno.remove(root, { recursive: true });
    }
  }
  const changes = ["USER postgres", "ENV PGUSER=postgres", "STOPSIGNAL SIGINT", 'CMD ["postgres", "-D", "/data"]'];
  await docker(["import", ...changes.map((change) => `--change=${change}`), archive, POSTGRES_IMAGE]);
  return POSTGRES_IMAGE;
}
