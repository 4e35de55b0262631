// The story that every regime lives through: who edits what, and when a worktree is deleted.
import { MIB } from "../../src/base/units.ts";
import { seededRandom } from "../support/random.ts";

export const WORKTREES = 20;
export const LIVE_WORKTREES = 4;
export const EDITS = 200;
export const CACHE_BYTES = 8 * MIB;
export const LAYER_BYTES = 2 * MIB;
/** Downloads and toolchains can be shared by every worktree; what is built from its sources cannot. */
export const CACHES: Readonly<Record<string, "machine" | "stack">> = {
  "cargo-home": "machine",
  "toolchains": "machine",
  "uv-cache": "machine",
  "target": "stack",
  "venv": "stack",
};

/** Where real tools keep each of them. */
export const CACHE_PATHS: Readonly<Record<string, string>> = {
  "cargo-home": "/usr/local/cargo/registry",
  "toolchains": "/usr/local/rustup",
  "uv-cache": "/root/.cache/uv",
  "target": "/app/target",
  "venv": "/app/.venv",
};
export const DATABASE_PATH = "/var/lib/postgresql/data";
const DATABASE_BYTES = MIB;

const REBUILDING_SHARE = 0.2;
const SEED = 20260813;

export interface Edit {
  readonly worktree: string;
  /** `arrival` makes the worktree. `dependency` changes a file that the image copies, and `source` a mounted one. */
  readonly kind: "arrival" | "dependency" | "source";
  /** A worktree whose directory is deleted first. */
  readonly departed?: string;
}

export function writeScript(): Edit[] {
  const random = seededRandom(SEED);
  const live: string[] = [];
  const anyLive = (): number => Math.floor(random() * live.length);
  const editsPerArrival = EDITS / WORKTREES;
  return Array.from({ length: EDITS }, (_, index): Edit => {
    if (index % editsPerArrival !== 0) {
      return { worktree: live[anyLive()] as string, kind: random() < REBUILDING_SHARE ? "dependency" : "source" };
    }
    const [departed] = live.length === LIVE_WORKTREES ? live.splice(anyLive(), 1) : [];
    const worktree = `worktree-${index / editsPerArrival}`;
    live.push(worktree);
    return { worktree, kind: "arrival", departed };
  });
}

/** Each build of the dependency layer leaves another stamp, which shows when an image had to be made again. */
export function dockerfile(baseImage: string): string {
  return `FROM ${baseImage}
COPY dependencies.lock /
RUN head -c ${LAYER_BYTES} /dev/urandom >/dependencies && head -c 16 /dependencies | md5sum >/stamp
`;
}

/** Prints the image's stamp, then each cache that it had to fill, and whether its database was empty. */
export const BUILD_COMMAND = `set -e
cat /stamp
for cache in ${Object.values(CACHE_PATHS).join(" ")}; do
  [ -e $cache/full ] && continue
  dd if=/dev/urandom of=$cache/data bs=${MIB} count=${CACHE_BYTES / MIB} 2>/dev/null
  touch $cache/full
  echo $cache
done
echo '{"rustc_fingerprint":1}' >${CACHE_PATHS.target}/.rustc_info.json
cp /repo/main.rs ${CACHE_PATHS.target}/
if [ -d ${DATABASE_PATH} ] && [ ! -e ${DATABASE_PATH}/rows ]; then
  head -c ${DATABASE_BYTES} /dev/urandom >${DATABASE_PATH}/rows
  echo new database
fi
`;
