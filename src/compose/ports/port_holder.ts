// Finds out what has a port, so that a message can name it.
import { readPublishedPorts } from "../../engine/addresses.ts";
import type { EngineApi } from "../../engine/api.ts";
import { ProcFinder } from "../../base/platform/connections/proc_finder.ts";
import { routesIn } from "./routes_label.ts";

const LISTENING_ADDRESSES = ["0.0.0.0", "127.0.0.1", "::", "::1"];

/** The host port in an engine's refusal, if that is about a taken port. The container's port may follow it. */
export function takenPortIn(refusal: string): number | undefined {
  if (!/already allocated|already in use|not available/i.test(refusal)) return undefined;
  return Number(/(?:\d\.\d+|[\]: ]):(\d+)\b/.exec(refusal)?.[1]) || undefined;
}

/** Such as "the container shop-db-1" or "postgres (PID 812)". */
export async function describePortHolder(api: EngineApi, port: number): Promise<string> {
  const published = await readPublishedPorts(api);
  const holder = published.find((one) => one.port === port) ??
    published.find(({ labels }) => routesIn(labels)?.routes.some((route) => route.port === port));
  if (holder) return `the container ${holder.container}`;
  const finder = new ProcFinder(Deno.uid());
  for (const address of Deno.build.os === "linux" ? LISTENING_ADDRESSES : []) {
    // The kernel lists a listening socket as connected to port 0 of no address.
    const pid = await finder.ownerOf({ address, port }, { address: address.includes(":") ? "::" : "0.0.0.0", port: 0 });
    const process = typeof pid === "number" ? await finder.describe(pid) : undefined;
    if (process) return `${process.name} (PID ${pid})`;
  }
  return `a program outside Docker, which \`sudo lsof -i :${port}\` names`;
}
