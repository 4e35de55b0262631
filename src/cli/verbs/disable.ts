import { homeDirectory } from "../../platform/host.ts";
import type { Call } from "../call.ts";
import { readChanges, undo, writeChanges } from "../machine_setup.ts";
import { shortPath, table } from "../output.ts";

export async function main(call: Call): Promise<number> {
  const [dryRun, changes] = [call.has("dry-run"), readChanges(call)];
  for (const change of dryRun ? [] : changes.toReversed()) {
    await undo(call, change);
    writeChanges(call, changes.slice(0, changes.indexOf(change)));
  }
  const rows = changes.map(({ name, files }) => [
    name,
    dryRun ? "would be undone" : "undone",
    files.map((file) => shortPath(file, homeDirectory(call.host))).join(", "),
  ]);
  return call.report(
    { dry_run: dryRun, parts: changes.map(({ name, files }) => ({ name, files })) },
    () => rows.length > 0 ? table(rows) : "`bosn enable` has changed nothing, so there is nothing to undo.",
  );
}
