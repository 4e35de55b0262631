import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";

export async function main(call: Call): Promise<number> {
  const project = ComposeProject.forServices(call);
  if (project) {
    await project.up(call.positionals, call.has("rebuild") ? ["--build"] : []);
    return await project.report();
  }
  const summary = await askDaemon(call, { verb: "up", ...call.target, rebuild: call.has("rebuild") });
  return call.report(sandboxFields(summary), () => sandboxLine(summary));
}
