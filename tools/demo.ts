// `deno task demo`: bosn's main job on a copy of fixtures/demo, with the real commands and their real output.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../src/base/errors.ts";
import { encode } from "../src/base/text.ts";
import { formatBytes, formatDuration } from "../src/base/units.ts";
import { BOSN, CHECKOUT, Trial } from "./trial.ts";

interface Holdings {
  readonly managed_bytes: number | null;
  readonly decisions: readonly { readonly name: string; readonly reason: string; readonly bytes: number | null }[];
}

const BOLD = 1;
const DIM = 2;
const interrupted = new AbortController();

function say(text: string, style?: number): void {
  const styled = style && Deno.stdout.isTerminal() && !Deno.noColor ? `\x1b[${style}m${text}\x1b[0m` : text;
  Deno.stdout.writeSync(encode(`${styled}\n`));
}

function narrate(text: string): void {
  say(`\n# ${text}`, DIM);
}

/** The copy builds on the engine's local busybox, and shares its machine volume with nobody. */
function copyProject(trial: Trial): string {
  const project = join(trial.root, "site");
  cpSync(join(CHECKOUT, "fixtures/demo"), project, { recursive: true });
  const manifest = Deno.readTextFileSync(join(project, "bosn.toml"));
  const own = `family = "${trial.family}"\nbuild_args = { BASE = "${trial.engine.baseImage}" }`;
  return trial.write("site", { "bosn.toml": manifest.replace(/^family = .*$/m, own) });
}

/** Shows a shell line and what it prints, and returns how long it took. */
async function show(trial: Trial, cwd: string, line: string): Promise<number> {
  interrupted.signal.throwIfAborted();
  say(`$ ${line}`, BOLD);
  const started = performance.now();
  const script = `exec 2>&1; ${line.replace(/^bosn /, 'exec "$0" ')}`;
  const { stdout } = await trial.run("sh", ["-c", script, BOSN], { cwd });
  const ms = performance.now() - started;
  if (stdout) say(stdout.trimEnd());
  return ms;
}

async function holdings(trial: Trial): Promise<Holdings> {
  return JSON.parse((await trial.bosn(["status", "--json"])).stdout) as Holdings;
}

async function tour(trial: Trial): Promise<void> {
  const project = copyProject(trial);
  const shell = (line: string): Promise<number> => show(trial, project, line);
  const build = async (): Promise<void> => say(`(${formatDuration(await shell("bosn build"))})`, DIM);

  narrate("A small static site. Its manifest names an image, two caches and a task.");
  await shell("cat bosn.toml");
  narrate("Cold: bosn starts its daemon, builds the image, and makes the volumes and the sandbox.");
  await build();
  narrate("Warm: all of that is still there.");
  await build();
  narrate("The pages are mounted, so editing one rebuilds no image.");
  await shell("echo 'Spring tides follow the new moon.' >>pages/tides.txt");
  await build();
  narrate("The renderer is in the image. bosn notices, reruns only that step, and keeps the caches.");
  await shell(`echo 'END { print "<hr>" }' >>docker/render.awk`);
  await build();

  narrate("The daemon collects by itself. Asking for a pass now makes the sizes below current.");
  await shell("bosn gc --apply");
  narrate("What is stored, and what holds it.");
  await shell("bosn status");
  const before = await holdings(trial);
  narrate("The work is finished.");
  await shell("bosn done");
  const after = await holdings(trial);

  narrate(`bosn held ${formatBytes(before.managed_bytes)}, and now holds ${formatBytes(after.managed_bytes)}:`);
  for (const { name, reason, bytes } of after.decisions) say(`${name} stays: ${formatBytes(bytes)}, ${reason}`);
  narrate("The next workspace would start with that machine cache warm. The demo now removes it too.");
}

async function demo(): Promise<void> {
  narrate("Finding a Docker engine, or starting a private one.");
  await using trial = await Trial.onAnyEngine();
  await tour(trial);
}

// Staying alive lets the demo clear up after itself.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => interrupted.abort(new Error("Interrupted.")));
}
try {
  await demo();
} catch (error) {
  Deno.stderr.writeSync(encode(`${messageOf(interrupted.signal.reason ?? error)}\n`));
  Deno.exit(1);
}
