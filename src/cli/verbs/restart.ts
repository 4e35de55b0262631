import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";

export async function main(call: Call): Promise<number> {
  const project = ComposeProject.forServices(call);
  if (project) {
    await project.restart(call.positionals);
    return await project.report();
  }
  await askDaemon(call, { verb: "down", ...call.target });
  const summary = await askDaemon(call, { verb: "up", ...call.target, rebuild: false });
  return call.report(sandboxFields(summary), () => sandboxLine(summary));
}
