import { homeDirectory } from "../../base/platform/host.ts";
import { listProjects } from "../../daemon/views/projects.ts";
import { listSandboxes } from "../../daemon/views/sandboxes.ts";
import type { Call } from "../call.ts";
import { projectTable } from "../screens/projects.ts";
import { sandboxFields, sandboxTable } from "../screens/sandboxes.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  using reader = await openReader(call);
  const [summaries, all] = await Promise.all([listSandboxes(reader), listProjects(reader)]);
  const projects = all.filter(({ bytes }) => bytes !== null);
  const tables = [
    ...summaries.length > 0 ? [sandboxTable(summaries, homeDirectory(call.host))] : [],
    ...all.length > 0 ? [projectTable(all, homeDirectory(call.host))] : [],
    ...all.length > projects.length ? ["`bosn adopt --compose DIR` takes over a project that is not bosn's."] : [],
  ];
  return call.report(
    { sandboxes: summaries.map(sandboxFields), projects },
    () => tables.join("\n\n") || "No sandboxes, and no Compose projects.",
  );
}
