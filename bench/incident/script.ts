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

/** Prints the image's stamp, then the name of each cache that it had to fill. */
export const BUILD_COMMAND = `set -e
cat /stamp
for cache in ${Object.keys(CACHES).join(" ")}; do
  [ -e /caches/$cache/full ] && continue
  dd if=/dev/urandom of=/caches/$cache/data bs=${MIB} count=${CACHE_BYTES / MIB} 2>/dev/null
  touch /caches/$cache/full
  echo $cache
done
cp /repo/main.rs /caches/target/
`;
