import { homeDirectory } from "../../base/platform/host.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { sandboxFields, sandboxTable } from "../screens/sandboxes.ts";

const MOST_FORKS = 64;
const NOTE =
  "Files and the workspace's volumes were copied, and services started again. Memory was not copied, and mounted host directories are shared.";

export async function main(call: Call): Promise<number> {
  const forks = await askDaemon(call, { verb: "fork", ...call.target, count: call.count("count", 1, MOST_FORKS) });
  return call.report(
    { sandboxes: forks.map(sandboxFields), memory_copied: false },
    () => `${sandboxTable(forks, homeDirectory(call.host))}\n${NOTE}\nUse one with --scope NAME.`,
  );
}
