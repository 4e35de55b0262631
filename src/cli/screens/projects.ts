import { formatBytes } from "../../base/units.ts";
import type { ProjectView } from "../../daemon/views/projects.ts";
import { fitted, shortPath, table } from "../output.ts";

/** A project's further ports each get a line, so that it fits 80 columns. */
export function projectTable(projects: readonly ProjectView[], home: string): string {
  const rows = projects.flatMap(({ directory, branch, state, ports, bytes, unmeasured }) => {
    const [first = "", ...more] = ports.map(({ service, container, host, protocol }) =>
      `${service} ${host}->${container}${protocol === "tcp" ? "" : `/${protocol}`}`
    );
    const size = bytes === null
      ? "not bosn's"
      : unmeasured > 0
      ? bytes > 0 ? `≥${formatBytes(bytes)}` : "unknown"
      : formatBytes(bytes);
    return [
      [fitted(shortPath(directory, home), 22), fitted(branch ?? "", 12), state.replace(" running", " up"), size, first],
      ...more.map((port) => ["", "", "", "", port]),
    ];
  });
  const pages = projects.filter(({ state }) => state.endsWith("running"))
    .flatMap(({ ports }) => ports.flatMap(({ service, url, original }) => url && original ? [[service, url]] : []));
  return [
    table([["COMPOSE PROJECT", "BRANCH", "STATE", "SIZE", "PORTS"], ...rows]),
    ...pages.length > 0 ? [table([["SERVICE", "IN THE BROWSER"], ...pages])] : [],
  ].join("\n\n");
}
