// Compose projects as `ls` and `up` show them.
import { SECOND } from "../../base/clock.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { ProjectLoad } from "../../daemon/views/project_load.ts";
import type { ProjectView } from "../../daemon/views/projects.ts";
import { fitted, fittedTable, SCREEN_WIDTH, shortPath, table } from "../output.ts";

const BRANCH_WIDTH = 14;

export function projectFields(project: ProjectView, load?: ProjectLoad, now: number = Date.now()): object {
  const { name, directory, branch, state, ports, bytes, unmeasured, isGone } = project;
  const idle = load?.lastUsedAt ? Math.max(0, now - load.lastUsedAt) / SECOND : null;
  return {
    ...{ name, directory, branch, state, ports, bytes, unmeasured, gone: isGone },
    ...load && { memory_bytes: load.memoryBytes, idle_seconds: idle },
  };
}

/** One line for each port: where a browser reaches the service, or else the port that programs in the checkout dial. */
export function portLines({ ports, state }: ProjectView): string[] {
  if (ports.length === 0 || !state.endsWith("running")) return [];
  const longestName = Math.max(...ports.map(({ service }) => service.length));
  const rows = ports.flatMap(({ service, host, original, routed, protocol, url }) => {
    const address = url ?? `localhost:${host}${protocol === "tcp" ? "" : `/${protocol}`}`;
    if (!routed) return [[service, address]];
    const inCheckout = `localhost:${original} in its checkout,`;
    const anywhere = `or ${address} anywhere`;
    const fits = `  ${service}  ${inCheckout} ${anywhere}`.length + longestName - service.length <= SCREEN_WIDTH;
    return fits ? [[service, `${inCheckout} ${anywhere}`]] : [[service, inCheckout], ["", anywhere]];
  });
  return table(rows, "  ").split("\n");
}

function sizeOf({ bytes, unmeasured }: ProjectView): string {
  if (bytes === null) return "not bosn's";
  return unmeasured === 0 ? formatBytes(bytes) : bytes > 0 ? `≥${formatBytes(bytes)}` : "-";
}

export function projectTable(
  projects: readonly ProjectView[],
  loads: ReadonlyMap<string, ProjectLoad>,
  home: string,
  now: number,
): string {
  const rows = projects.map((project) => {
    const { name, directory, branch, state, isGone } = project;
    const { memoryBytes, lastUsedAt } = loads.get(name) ?? {};
    const hasTwin = projects.some((other) => other !== project && other.directory === directory);
    return [
      hasTwin ? name : shortPath(directory, home),
      isGone ? "(deleted)" : fitted(branch ?? "", BRANCH_WIDTH),
      state.replace(" running", " up"),
      sizeOf(project),
      memoryBytes ? formatBytes(memoryBytes) : "-",
      lastUsedAt ? formatDuration(Math.max(SECOND, now - lastUsedAt)) : "-",
    ];
  });
  const [heading = "", ...lines] = fittedTable(
    [["COMPOSE PROJECT", "BRANCH", "STATE", "DISK", "MEMORY", "IDLE"], ...rows],
    0,
    [3, 4, 5],
  )
    .split("\n");
  return [heading, ...projects.flatMap((project, index) => [lines[index], ...portLines(project)])].join("\n");
}
