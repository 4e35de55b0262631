// `deno task build [--check | SYSTEM...]`: one executable for each system in dist/, with their checksums.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "./src/base/clock.ts";
import { messageOf } from "./src/base/errors.ts";
import { sha256 } from "./src/base/hash.ts";
import { decode, encode } from "./src/base/text.ts";
import { exists, ifExists } from "./src/base/platform/files.ts";
import { cacheDirectory } from "./tools/engine/debian.ts";
import { COMPILE_FLAGS } from "./tools/release/compile_flags.ts";
import { run } from "./tools/engine/run.ts";
import { readEmbedded } from "./tools/release/embedded.ts";
import { omissions, packagesOf, type Program } from "./tools/release/omissions.ts";
import config from "./deno.json" with { type: "json" };

/** Deno's target for each system. install.sh derives the same names from `uname`. */
const TARGETS: Readonly<Record<string, string>> = {
  "linux-x64": "x86_64-unknown-linux-gnu",
  "linux-arm64": "aarch64-unknown-linux-gnu",
  "macos-x64": "x86_64-apple-darwin",
  "macos-arm64": "aarch64-apple-darwin",
  "windows-x64": "x86_64-pc-windows-msvc",
};

const ROOT = import.meta.dirname ?? ".";
const DIST = join(ROOT, "dist");
const ENTRY_POINT = "main.ts";

/** Deno's own npm package for each system. */
const DENO_PACKAGES: Readonly<Record<string, string>> = {
  "linux-x64": "linux-x64-glibc",
  "linux-arm64": "linux-arm64-glibc",
  "macos-x64": "darwin-x64",
  "macos-arm64": "darwin-arm64",
  "windows-x64": "win32-x64",
};

function say(line: string): void {
  Deno.stdout.writeSync(encode(`${line}\n`));
}

function readProgram(): Program {
  const modules = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".ts")).map((path) => `src/${path.replaceAll("\\", "/")}`);
  const textOf = (path: string): string => decode(Deno.readFileSync(join(ROOT, path)));
  const sources = new Map([ENTRY_POINT, ...modules].map((path) => [path, textOf(path)]));
  return { entryPoint: ENTRY_POINT, sources, imports: config.imports };
}

/** Returns the executable's bytes, once they are known to hold the whole program. */
async function compile(program: Program, target: string, runtime?: string): Promise<Uint8Array> {
  const scratch = await Deno.makeTempDir({ prefix: "bosn-build-" });
  try {
    const output = join(scratch, target.includes("windows") ? "unverified.exe" : "unverified");
    const args = [...COMPILE_FLAGS, "--app-name=bosn", `--target=${target}`, `--output=${output}`, ENTRY_POINT];
    await run(Deno.execPath(), args, {
      cwd: ROOT,
      env: runtime ? { DENORT_BIN: runtime } : {},
      timeoutMs: 10 * MINUTE,
    });
    const bytes = await Deno.readFile(output);
    const missing = omissions(program, readEmbedded(bytes));
    if (missing.length > 0) throw new Error(`The executable for ${target} is not whole:\n  ${missing.join("\n  ")}`);
    return bytes;
  } finally {
    await Deno.remove(scratch, { recursive: true });
  }
}

/** Fetches Deno's program for a system into the cache, once, and returns its path. */
async function denoFor(system: string): Promise<string> {
  const name = `@deno/${DENO_PACKAGES[system]}@${Deno.version.deno}`;
  const directory = `${cacheDirectory()}/deno-${Deno.version.deno}-${system}`;
  const path = `${directory}/package/deno${system.startsWith("windows") ? ".exe" : ""}`;
  if (exists(`${directory}/whole`)) return path;
  Deno.mkdirSync(directory, { recursive: true });
  const { stdout } = await run("npm", ["pack", "--silent", name], { cwd: directory, timeoutMs: 10 * MINUTE });
  await run("tar", ["-xzf", stdout.trim()], { cwd: directory });
  Deno.renameSync(`${directory}/${stdout.trim()}`, `${directory}/whole`);
  return path;
}

/** Each system's Deno stands in for the runtime that would be downloaded. The results do not run, so none is kept. */
async function check(program: Program): Promise<void> {
  for (const [system, target] of Object.entries(TARGETS)) {
    await compile(program, target, target === Deno.build.target ? Deno.execPath() : await denoFor(system));
    say(`${system}: embedded ${program.sources.size} modules and ${packagesOf(program).length} packages.`);
  }
}

async function build(program: Program, systems: readonly string[]): Promise<void> {
  if (Deno.env.has("DENORT_BIN")) throw new Error("Unset DENORT_BIN: a release needs each system's own runtime.");
  const built = new Map<string, Uint8Array>();
  for (const [system, target] of Object.entries(TARGETS).filter(([system]) => systems.includes(system))) {
    say(`Compiling for ${system}`);
    built.set(`bosn-${system}${system.startsWith("windows") ? ".exe" : ""}`, await compile(program, target));
  }
  // Only now, so that dist/ never holds part of a release, or files of two.
  ifExists(() => Deno.removeSync(DIST, { recursive: true }));
  Deno.mkdirSync(DIST);
  for (const [name, bytes] of built) Deno.writeFileSync(join(DIST, name), bytes, { mode: 0o755 });
  const sums = [...built].map(([name, bytes]) => `${sha256(bytes)}  ${name}`);
  Deno.writeTextFileSync(join(DIST, "SHA256SUMS"), `${sums.join("\n")}\n`);
  say(sums.join("\n"));
}

function main(args: readonly string[]): Promise<void> {
  if (args.join(" ") === "--check") return check(readProgram());
  const systems = Object.keys(TARGETS);
  if (args.every((word) => systems.includes(word))) return build(readProgram(), args.length > 0 ? args : systems);
  throw new Error(`Usage: deno task build [--check | SYSTEM...]\nSystems: ${systems.join(" ")}`);
}

try {
  await main(Deno.args);
} catch (error) {
  Deno.stderr.writeSync(encode(`${messageOf(error)}\n`));
  Deno.exit(1);
}
