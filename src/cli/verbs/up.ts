import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";

export async function main(call: Call): Promise<number> {
  const summary = await askDaemon(call, {
    verb: "up",
    caller: call.caller,
    selector: call.selector,
    rebuild: call.has("rebuild"),
  });
  return call.report(sandboxFields(summary), () => sandboxLine(summary));
}
