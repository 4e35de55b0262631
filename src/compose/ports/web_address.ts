// The address at which a browser reaches one checkout's service, whichever checkout is in focus.
import { basename } from "node:path";
import type { Registry } from "../../store/registry/registry.ts";
import { checkoutRootOf } from "../checkouts.ts";

/** The usual ports of databases, queues, mail and the like. A browser cannot talk to these. */
const NOT_WEB = [
  ...[21, 22, 25, 53, 110, 143, 389, 465, 587, 636, 993, 1025, 1433, 1521, 1883, 2181, 3306, 4222, 4317, 5005],
  ...[5432, 5672, 5678, 6379, 6432, 7687, 9042, 9092, 9229, 9300, 11211, 26257, 26379, 27017, 29092, 50051],
];
const LONGEST_DNS_LABEL = 63;

function dnsLabel(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9]+/g, "-").slice(0, LONGEST_DNS_LABEL).replace(/^-|-$/g, "");
}

/**
 * Browsers resolve every name under `localhost` to this machine, and keep cookies apart by name, not by port.
 * A worktree `fix` of the project `shop` is `fix.shop.localhost`.
 */
export function hostNameOf(registry: Registry | undefined, project: string, directory: string): string {
  const all = registry?.isolation.projects() ?? [];
  const pair = all.find((one) => one.project === project);
  if (!pair) return "localhost";
  const labelOf = (place: string): string => dnsLabel(basename(checkoutRootOf(place)));
  const folder = labelOf(directory);
  // Some tools give every worktree the repository's own folder name.
  const isTelling = folder !== "" && folder !== dnsLabel(pair.mainProject) &&
    !all.some((one) =>
      one.worktree !== pair.worktree && one.mainProject === pair.mainProject && labelOf(one.directory) === folder
    );
  return `${isTelling ? folder : dnsLabel(project)}.${dnsLabel(pair.mainProject)}.localhost`;
}

/** Undefined for a port that is known to have no web page. */
export function webAddress(
  hostName: string,
  { container, host, protocol }: { readonly container: number; readonly host: number; readonly protocol: string },
): string | undefined {
  if (protocol !== "tcp" || NOT_WEB.includes(container)) return undefined;
  return `${container === 443 || container === 8443 ? "https" : "http"}://${hostName}:${host}`;
}
