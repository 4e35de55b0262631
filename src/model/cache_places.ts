// Where well-known tools keep their caches and build output, and how they mark those directories.
import { posix } from "node:path";

/** Directories that mean a cache wherever they are. Each must match the last whole components of a path. */
const ANYWHERE = [
  "node_modules",
  "node_modules/.cache",
  "node_modules/.vite",
  "bower_components",
  ".pnpm-store",
  "pnpm/store",
  ".yarn/cache",
  ".next",
  ".next/cache",
  ".nuxt",
  ".svelte-kit",
  ".angular/cache",
  ".turbo",
  ".parcel-cache",
  ".venv",
  "__pycache__",
  ".tox",
  ".mypy_cache",
  ".pytest_cache",
  ".ruff_cache",
  ".m2/repository",
  ".gradle/caches",
  ".gradle/wrapper",
  ".ivy2/cache",
  ".nuget/packages",
  "go/pkg/mod",
  ".cargo/registry",
  ".cargo/git",
  ".rustup",
  ".composer/cache",
  "vendor/bundle",
  ".stack-work",
  "dist-newstyle",
  ".ccache",
];

/** Where official images keep them. */
const EXACTLY = [
  "/usr/local/cargo/registry",
  "/usr/local/cargo/git",
  "/usr/local/rustup",
  "/usr/local/bundle",
  "/usr/local/share/.cache/yarn",
  "/var/cache/apt",
  "/var/cache/apt/archives",
  "/var/cache/apk",
  "/var/lib/apt/lists",
];

/** All that is below these directories of a home is a cache. */
const IN_A_HOME = /^\/(root|home\/[^/]+)\/\.(cache|npm)(\/|$)/;

/** Often build output, but too common a word to prove it. */
const LIKELY_OUTPUT = ["target", "build", "_build", "dist", "out", "obj", "deps", "vendor", "venv", "cache", ".cache"];

export const BUILDER_STATE_PATH = "/var/lib/buildkit";

/** Whether a path in a container is a well-known tool's cache or build output. */
export function isCachePlace(mountPath: string): boolean {
  const path = posix.resolve("/", mountPath);
  return EXACTLY.includes(path) || IN_A_HOME.test(path) || ANYWHERE.some((ending) => path.endsWith(`/${ending}`));
}

/** Whether `status` may suggest declaring a volume at this path a cache. */
export function looksLikeBuildOutput(mountPath: string): boolean {
  return isCachePlace(mountPath) || LIKELY_OUTPUT.includes(posix.basename(mountPath));
}

/** A file in a volume's root that marks the volume as a cache. */
export interface CacheMark {
  readonly file: string;
  readonly startsWith: string;
}

const CACHEDIR_TAG: CacheMark = { file: "CACHEDIR.TAG", startsWith: "Signature: 8a477f597d28d172789f06886806bc55" };
/** Cargo writes its CACHEDIR.TAG only into a `target` that Cargo itself created, so a mounted volume gets none. */
const CARGO_INFO: CacheMark = { file: ".rustc_info.json", startsWith: '{"rustc_fingerprint":' };

/** The marks that count in a volume which has been mounted at these paths. */
export function cacheMarksFor(mountedAt: readonly string[]): CacheMark[] {
  const isTarget = mountedAt.length > 0 && mountedAt.every((path) => posix.basename(path) === "target");
  return isTarget ? [CACHEDIR_TAG, CARGO_INFO] : [CACHEDIR_TAG];
}
