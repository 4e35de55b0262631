import { statfsSync } from "node:fs";
import { join } from "node:path";
import { SECOND, systemClock } from "../../src/base/clock.ts";
import { GIB, totalBytes } from "../../src/base/units.ts";
import { listEntries } from "../../src/store/trash/entries.ts";
import { startPrivateEngine } from "../../tools/engine/mod.ts";
import { Trial } from "../../tools/trial.ts";
import { engineVersion, progress } from "../support/report.ts";
import type { Regime } from "./regimes.ts";
import { dockerfile, type Edit } from "./script.ts";

/** Bytes are what the engine's filesystem counts, less what it counted before the first edit, and the trash's archives. */
export interface Outcome {
  readonly name: string;
  readonly version: string;
  /** The highest use seen during each edit's run. */
  readonly bytesByEdit: readonly number[];
  readonly peakBytes: number;
  readonly finalBytes: number;
  /** Once the work has been declared finished, where the regime has a way to say so. */
  readonly leftBytes: number;
  /** Runs that found all five caches full, and had no image built but one that their edit called for. */
  readonly warmRuns: number;
  /** Runs in a live worktree that found its database empty. */
  readonly lostDatabases: number;
}

/** Large enough that nothing runs out of room, and that bosn's free-space floor plays no part. */
const DISK_BYTES = 3 * GIB;
const SAMPLE_MS = 20;
const SETTLE_MS = 5 * SECOND;
const PROGRESS_EVERY = 50;

function usedBytes(path: string): number {
  const { blocks, bfree, bsize } = statfsSync(path);
  return (blocks - bfree) * bsize;
}

function applyEdit(trial: Trial, { worktree, kind, departed }: Edit, number: number): string {
  if (departed) Deno.removeSync(join(trial.root, departed), { recursive: true });
  if (kind === "arrival") {
    trial.write(worktree, { "Dockerfile": dockerfile(trial.engine.baseImage), "dependencies.lock": "main\n" });
  }
  return trial.write(worktree, { [kind === "dependency" ? "dependencies.lock" : "main.rs"]: `edit ${number}\n` });
}

/** Plays the script on an engine and a disk of its own. */
export async function replay(
  name: string,
  script: readonly Edit[],
  regime: (trial: Trial) => Regime,
  { policy = "", hostname }: { policy?: string; hostname?: string } = {},
): Promise<Outcome> {
  await using engine = await startPrivateEngine({ diskBytes: DISK_BYTES, hostname });
  await using trial = await Trial.start(engine, policy);
  const { build, arrive, finish } = regime(trial);
  const emptyBytes = await engine.usedBytes();
  const trashBytes = (): number => totalBytes(listEntries(`${trial.root}/state/trash`));
  let highest = 0;
  const sample = (): number => highest = Math.max(highest, usedBytes(engine.dataRoot) - emptyBytes + trashBytes());
  const sampler = setInterval(sample, SAMPLE_MS);
  using _sampler = { [Symbol.dispose]: (): void => clearInterval(sampler) };

  const stamps = new Map<string, string>();
  const bytesByEdit: number[] = [];
  let warmRuns = 0;
  let lostDatabases = 0;
  for (const [number, edit] of script.entries()) {
    if (number % PROGRESS_EVERY === 0) progress(`${name}: edit ${number} of ${script.length}`);
    if (edit.kind === "arrival") await arrive?.(edit.worktree);
    const [stamp = "", ...filled] = (await build(edit, applyEdit(trial, edit, number), number)).trim().split("\n");
    if (filled.length === 0 && (edit.kind !== "source" || stamp === stamps.get(edit.worktree))) warmRuns++;
    if (edit.kind !== "arrival" && filled.includes("new database")) lostDatabases++;
    stamps.set(edit.worktree, stamp);
    bytesByEdit.push(sample());
    highest = 0;
  }
  await systemClock.sleep(SETTLE_MS);
  const finalBytes = await engine.usedBytes() - emptyBytes;
  const peakBytes = Math.max(...bytesByEdit, highest, finalBytes);
  await finish?.([...stamps.keys()]);
  const leftBytes = await engine.usedBytes() - emptyBytes;
  return {
    name,
    version: await engineVersion(engine),
    bytesByEdit,
    peakBytes,
    finalBytes,
    leftBytes,
    warmRuns,
    lostDatabases,
  };
}
