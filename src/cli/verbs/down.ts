import { homeDirectory } from "../../base/platform/host.ts";
import { plural } from "../../base/text.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";
import { fitted, shortPath, table } from "../output.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";

const DIRECTORY_WIDTH = 40;

export async function main(call: Call): Promise<number> {
  if (call.has("all")) return await stopWorktrees(call);
  const project = ComposeProject.forServices(call);
  if (project) {
    await project.stop(call.positionals);
    return await project.report();
  }
  const summary = await askDaemon(call, { verb: "down", ...call.target });
  return call.report(sandboxFields(summary), () => sandboxLine(summary));
}

async function stopWorktrees(call: Call): Promise<number> {
  if (call.positionals.length > 0 || ["stack", "image", "scope"].some((flag) => call.has(flag))) {
    throw usageError("--all stops every linked worktree, so it cannot go with a service or a sandbox.", call.verb);
  }
  const worktrees = await askDaemon(call, { verb: "down-all", caller: call.callerIn("/") });
  const rows = worktrees.map(({ directory, stopped, busy }) => [
    fitted(shortPath(directory, homeDirectory(call.host)), DIRECTORY_WIDTH),
    [
      ...stopped.length > 0 ? [`stopped ${plural(stopped.length, "container")}`] : [],
      ...busy.length > 0 ? [`${busy.length} busy`] : [],
    ].join(", "),
  ]);
  return call.report({ worktrees }, () =>
    rows.length === 0 ? "Nothing runs in any linked worktree." : [
      table(rows),
      ...worktrees.some(({ busy }) => busy.length > 0) ? ["What a command is using has not been stopped."] : [],
      "All data is kept. `bosn up` in a worktree starts its services again.",
    ].join("\n"));
}
