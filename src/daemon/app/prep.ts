// Runs a manifest's `[prep]` commands on the host, once for each worktree.
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { load } from "../../base/platform/load.ts";
import { bindOf } from "../../sandbox/binds.ts";
import type { Target } from "../../sandbox/target.ts";
import type { OpenRequest } from "./open_request.ts";

/** Stands for a stack's name in the records of `setup`. No real stack can have this name. */
const PREP = "[prep]";

/** Runs the commands, unless this worktree has had them already. Returns whether they ran. */
export async function runPrep(
  { runtime: { store: { registry } }, requester }: OpenRequest,
  { worktree, prep }: Target,
  stop: AbortSignal,
): Promise<boolean> {
  const state = {
    commands: sha256(JSON.stringify(prep)),
    directory: bindOf(worktree, "", true)?.inode ?? "",
    inputs: {},
    filled: {},
  };
  const last = registry.sandboxes.setupOf(worktree, PREP);
  if (last?.commands === state.commands && last.directory === state.directory) return false;
  const { host: { env, os }, watcher } = requester;
  const { runOnHost } = await load<typeof import("../../sandbox/exec/host_program.ts")>("sandbox/exec/host_program.ts");
  for (const [index, line] of prep.entries()) {
    const name = `[prep ${index + 1}/${prep.length}] ${line.trim()}`;
    const argv = os === "windows" ? ["cmd", "/c", line] : ["/bin/sh", "-c", line];
    const { exitCode, tail } = await runOnHost(name, { argv, cwd: worktree, env }, watcher, stop);
    if (exitCode !== 0) {
      throw new BosnError(
        "prep.failed",
        `${name} exited with ${exitCode}.${tail.quoted()}`,
        "Fix that command. It runs again with the next command.",
      );
    }
  }
  registry.sandboxes.recordSetup(worktree, PREP, { ...state, succeeded: true });
  return true;
}
