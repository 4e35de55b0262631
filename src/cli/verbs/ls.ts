import { homeDirectory } from "../../base/platform/host.ts";
import { readLoads, withSizes } from "../../daemon/views/project_load.ts";
import { listProjects } from "../../daemon/views/projects.ts";
import { listSandboxes } from "../../daemon/views/sandboxes.ts";
import type { Call } from "../call.ts";
import { projectFields, projectTable } from "../screens/projects.ts";
import { sandboxFields, sandboxTable } from "../screens/sandboxes.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  using reader = await openReader(call);
  const [summaries, all] = await Promise.all([
    listSandboxes(reader),
    listProjects(reader).then((found) => withSizes(reader, found)),
  ]);
  const projects = all.filter(({ bytes }) => bytes !== null);
  const loads = await readLoads(reader, all);
  const tables = [
    ...summaries.length > 0 ? [sandboxTable(summaries, homeDirectory(call.host))] : [],
    ...all.length > 0 ? [projectTable(all, loads, homeDirectory(call.host), Date.now())] : [],
    ...all.length > projects.length ? ["`bosn adopt --compose DIR` takes over a project that is not bosn's."] : [],
  ];
  return call.report(
    {
      sandboxes: summaries.map(sandboxFields),
      projects: projects.map((one) => projectFields(one, loads.get(one.name))),
    },
    () => tables.join("\n\n") || "No sandboxes, and no Compose projects.",
  );
}
