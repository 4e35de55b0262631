import { homeDirectory } from "../../platform/host.ts";
import type { Call } from "../call.ts";
import { projectTable } from "../screens/projects.ts";
import { sandboxFields, sandboxTable } from "../screens/sandboxes.ts";
import { readView } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const [summaries, all] = await Promise.all([readView(call, "sandboxes"), readView(call, "projects")]);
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
