// `setup` prepares a worktree, so it runs once for each, however many sandboxes share it.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { glob } from "node:fs/promises";
import { join } from "node:path";
import { BosnError, messageOf } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import type { Watcher } from "./build/job.ts";
import { runToEnd, scriptArgv } from "../engine/exec.ts";
import { type ExecContext, runSteps } from "./exec/step.ts";
import { resourceKey } from "../model/resource.ts";
import { exists, ifExists } from "../base/platform/files.ts";
import type { SetupRecord } from "../store/registry/sandbox_records.ts";
import type { ResourceStore } from "../store/store.ts";
import { bindOf } from "./binds.ts";
import type { Target } from "./target.ts";
import type { AttachedVolume } from "./volumes.ts";

const MOST_INPUTS = 1000;

/** Why `setup` has to run, or undefined if it need not. `now.filled` has every volume that is attached. */
function setupCause(last: SetupRecord | undefined, now: Omit<SetupRecord, "succeeded">): string | undefined {
  if (!last || last.directory !== now.directory) return "first time in this worktree";
  if (!last.succeeded) return "it did not finish last time";
  if (last.commands !== now.commands) return "its commands changed";
  const input = Object.keys({ ...last.inputs, ...now.inputs }).find((path) => last.inputs[path] !== now.inputs[path]);
  if (input !== undefined) return `${input} changed`;
  const emptied = Object.keys(last.filled).find((destination) => last.filled[destination] !== now.filled[destination]);
  return emptied && `the volume at ${emptied} is a new one`;
}

export async function ensureSetup(
  { registry, locks, clock }: ResourceStore,
  { worktree, stack: { name, setup, setupInputs }, record }: Target,
  context: ExecContext,
  volumes: readonly AttachedVolume[],
  watcher: Watcher,
  stop: AbortSignal,
): Promise<void> {
  // A fork starts with copies of what its parent's setup made.
  if (setup.length === 0 || record.parent) return;
  using _lock = await locks.acquire(`setup ${name} ${worktree}`);
  const state = async (attached: readonly AttachedVolume[]): Promise<Omit<SetupRecord, "succeeded">> => ({
    commands: sha256(JSON.stringify(setup)),
    inputs: await hashInputs(worktree, setupInputs),
    directory: bindOf(worktree, "", true)?.inode ?? "",
    filled: Object.fromEntries(attached.map(({ destination, instanceId }) => [destination, instanceId])),
  });
  const before = await state(volumes);
  const cause = setupCause(registry.sandboxes.setupOf(worktree, name), before);
  if (cause === undefined) return;

  watcher({ type: "note", text: `setting up ${name}: ${cause}` });
  registry.sandboxes.recordSetup(worktree, name, { ...before, succeeded: false });
  const startedAt = clock.now();
  await runSteps(context, "setup", setup, watcher, stop);
  const written = await withContent(context, volumes);
  // The loss of any one of them runs all of `setup` again.
  for (const { name } of written) registry.resources.recordCost(resourceKey("volume", name), clock.now() - startedAt);
  const { filled } = await state(written);
  // The inputs are those from before, so that an edit made meanwhile is not missed.
  registry.sandboxes.recordSetup(worktree, name, { ...before, filled, succeeded: true });
}

async function withContent(
  { api, containerId }: ExecContext,
  volumes: readonly AttachedVolume[],
): Promise<readonly AttachedVolume[]> {
  if (volumes.length === 0) return [];
  const script = 'for path; do [ -z "$(ls -A "$path" || echo unknown)" ] && printf 0 || printf 1; done 2>/dev/null';
  const { output } = await runToEnd(api, containerId, {
    argv: scriptArgv(script, ...volumes.map(({ destination }) => destination)),
    user: "0",
  });
  return volumes.filter((_, index) => output[index] !== "0");
}

/** A missing file is left out, so creating it counts as a change. */
async function hashInputs(worktree: string, patterns: readonly string[]): Promise<Record<string, string>> {
  const hashes = new Map<string, string>();
  const add = async (path: string): Promise<void> => {
    const info = ifExists(() => Deno.statSync(join(worktree, path)));
    if (info?.isDirectory) {
      for await (const { name } of Deno.readDir(join(worktree, path))) await add(join(path, name));
    }
    if (!info?.isFile) return;
    if (hashes.size >= MOST_INPUTS) throw new Error(`it names over ${MOST_INPUTS} files`);
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(join(worktree, path))) hash.update(chunk);
    hashes.set(path, hash.digest("hex"));
  };
  try {
    for (const pattern of patterns) {
      if (!/[*?[{]/.test(pattern) || exists(join(worktree, pattern))) await add(pattern);
      else for await (const path of glob(pattern, { cwd: worktree })) await add(path);
    }
  } catch (error) {
    throw new BosnError(
      "setup.failed",
      `Cannot read setup_inputs: ${messageOf(error)}.`,
      "List only the files that decide what `setup` does, such as lock files.",
    );
  }
  return Object.fromEntries(hashes);
}
