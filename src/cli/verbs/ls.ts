import type { Call } from "../call.ts";
import { sandboxFields, sandboxTable } from "../screens/sandboxes.ts";
import { readView } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const summaries = await readView(call, "sandboxes");
  return call.report(
    { sandboxes: summaries.map(sandboxFields) },
    () => summaries.length > 0 ? sandboxTable(summaries) : "No sandboxes.",
  );
}
