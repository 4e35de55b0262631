// Where this program is installed, and how to start it again.
import { exists, ifExists } from "./files.ts";
import type { Host } from "./host.ts";

/** How this program was started. Everything that differs in a compiled binary is decided from this. */
export interface Installation {
  readonly compiled: boolean;
  readonly executable: string;
  /** The checkout or package, when not compiled. */
  readonly root: string;
}

/** Linux adds " (deleted)" to the path of a program that an upgrade has replaced. */
export function currentInstallation(): Installation {
  const root = (import.meta.dirname ?? "").replace(/[\\/]src[\\/]base[\\/]platform$/, "");
  return { compiled: Deno.build.standalone, executable: Deno.execPath().replace(/ \(deleted\)$/, ""), root };
}

/** What the executable's other names stand for. Without `bosn-`, they are links that take Docker's place. */
const VERB_BY_NAME: ReadonlyMap<string, readonly string[]> = new Map([
  ["bosn-docker", [":docker"]],
  ["docker", [":docker"]],
  ["bosn-compose", [":docker", "compose"]],
  ["docker-compose", [":docker", "compose"]],
]);

/** As the first argument, this makes the executable plain bosn under any name. A copy starts its daemon so. */
const AS_BOSN = ":bosn";

function nameOf(path: string): string {
  return path.replace(/^.*[\\/]/s, "").toLowerCase().replace(/\.exe$/, "");
}

/** bosn's arguments, when its executable is called by that name or path. */
export function argumentsFor(invokedAs: string, args: readonly string[]): readonly string[] {
  const name = nameOf(invokedAs);
  const [first, ...rest] = args;
  if (first === AS_BOSN) return rest;
  if (name === "bosn-docker" && first === "init") return [":init", ...rest];
  return [...VERB_BY_NAME.get(name) ?? [], ...args];
}

/** `Deno.execPath` may have followed a link, so the name comes from `process`. */
export function ownArguments(): readonly string[] {
  return argumentsFor(process.argv0, Deno.args);
}

/** Whether a program, whatever it is called, is a bosn executable: a link to one, or a copy of this one. */
export function isBosnExecutable(path: string, { compiled, executable }: Installation): boolean {
  if (/^bosn(-|$)/.test(nameOf(Deno.realPathSync(path)))) return true;
  // Two programs of this size are not the same length by chance.
  return compiled && Deno.statSync(path).size === ifExists(() => Deno.statSync(executable))?.size;
}

/**
 * Otherwise V8 lets a busy daemon's garbage grow to several times its live heap. The CLI has it too, since V8 rejects
 * cached code from a process with other flags, and the two would keep compiling each other's modules again.
 */
export const SMALL_HEAP = "--v8-flags=--optimize-for-size";

/**
 * The flags by which Deno finds the libraries: where npm has installed them, or else in its own cache. The import map
 * is no configuration file, since Deno would then download the packages that package.json names.
 */
function libraryFlags(root: string): string[] {
  const isNested = ["hpack.js", "valibot"].every((name) => exists(`${root}/node_modules/${name}`));
  const isBeside = root.includes("/node_modules/") && !exists(`${root}/node_modules`) && exists(`${root}/../hpack.js`);
  if (!isNested && !isBeside) return ["--config", `${root}/deno.json`];
  return ["--no-config", "--unstable-detect-cjs", "--import-map", `${root}/npm/${isNested ? "nested" : "beside"}.json`];
}

/** The argv that starts bosn again with `args`. */
export function selfCommand({ compiled, executable, root }: Installation, args: readonly string[]): string[] {
  if (compiled) return [executable, ...VERB_BY_NAME.has(nameOf(executable)) ? [AS_BOSN] : [], ...args];
  return [
    executable,
    "run",
    "-A",
    "-q",
    "--no-check",
    "--frozen",
    SMALL_HEAP,
    ...libraryFlags(root),
    `${root}/main.ts`,
    ...args,
  ];
}

// Children inherit whatever extra descriptors our caller left open, and a daemon that held one would keep the caller's
// pipe or lock for hours. Only bash can close descriptors above 9.
const CLOSE_ALL = 'for f in /dev/fd/*; do f=${f##*/}; [ "$f" -gt 2 ] && eval "exec $f>&-"; done; exec "$@"';
const CLOSE_LOW = 'exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; exec "$@"';

/** A compiled program keeps its caller's limit, which on macOS is 256: too few for a hundred followed logs. */
export const OPEN_FILES_WANTED = 10_240;
export const RAISE_FILE_LIMIT = `[ "$(ulimit -Sn)" -ge ${OPEN_FILES_WANTED} ] 2>/dev/null || ` +
  `ulimit -Sn ${OPEN_FILES_WANTED} 2>/dev/null || ulimit -Sn "$(ulimit -Hn)" 2>/dev/null;`;

/** The argv that starts a process which outlives its caller. */
export function withoutInheritedFiles({ os }: Pick<Host, "os">, argv: readonly string[]): readonly string[] {
  if (os === "windows") return argv;
  const hasBash = exists("/bin/bash");
  const shell = hasBash ? ["/bin/bash", "-pc"] : ["/bin/sh", "-c"];
  return [...shell, `${RAISE_FILE_LIMIT} ${hasBash ? CLOSE_ALL : CLOSE_LOW}`, "bosn", ...argv];
}
