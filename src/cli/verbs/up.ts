import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";

export async function main(call: Call): Promise<number> {
  const summary = await askDaemon(call, { verb: "up", ...call.target, rebuild: call.has("rebuild") });
  return call.report(sandboxFields(summary), () => sandboxLine(summary));
}
