// Docker's clients choose the `proxies` of their configuration by the engine's address. At a door they find no entry
// for it, and send those of `default`.
import type { Environment } from "../base/platform/host.ts";

export interface Proxies {
  /** The engine's own entry, and the one that a client falls back on. */
  readonly wanted: Environment;
  readonly sent: Environment;
}

/** A container's `NAME=value` list, as the client would have sent it without the door. */
export function withEngineProxies(variables: readonly string[], { wanted, sent }: Proxies): string[] {
  const own = variables.filter((pair) => !Object.entries(sent).some(([name, value]) => pair === `${name}=${value}`));
  const missing = Object.entries(wanted).filter(([name]) => !own.some((pair) => pair.split("=")[0] === name));
  return [...own, ...missing.map(([name, value]) => `${name}=${value}`)];
}
