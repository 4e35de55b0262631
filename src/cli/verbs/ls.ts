import { Registry } from "../../registry/registry.ts";
import { listIfReachable } from "../../views/survey.ts";
import type { Call } from "../call.ts";
import { sandboxFields, sandboxTable, summaryOf } from "../screens/sandboxes.ts";

export async function main(call: Call): Promise<number> {
  using registry = Registry.openForReading(call.paths);
  const listing = registry && await listIfReachable(call, registry);
  const summaries = (registry?.sandboxes.all() ?? []).map((record) => summaryOf(registry, record, listing))
    .filter(({ state }) => state !== "absent")
    .sort((a, b) => a.record.workspace.localeCompare(b.record.workspace));
  return call.report(
    { sandboxes: summaries.map(sandboxFields) },
    () => summaries.length > 0 ? sandboxTable(summaries) : "No sandboxes.",
  );
}
