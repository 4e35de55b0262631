// Decides which networks a sandbox has when it stands in for a Compose service, and what Compose must add for that.
import type { DeclaredProject } from "../../compose/services.ts";
import type { Port } from "../../config/manifest/stack.ts";

export interface NetworkPlan {
  /** The service whose container lends the sandbox its network. Undefined if the sandbox has a network of its own. */
  readonly lender?: string;
  /** A `network_mode`, such as `host` or `none`. */
  readonly mode?: string;
  /** The keys of the project's networks that the sandbox reaches, by itself or through the lender. */
  readonly networks: readonly string[];
  /** Whether there is no route out. Docker then publishes no ports either. */
  readonly isFenced: boolean;
}

/** A Compose file that is read after the project's own. Each of its services is to be started. */
export interface Additions {
  readonly services: Readonly<Record<string, object>>;
}

/** A service that never gets a container. Compose makes only the networks that a started service uses. */
const NETWORK_MAKER = "bosn-networks";

export function planNetwork({ services, networks, wanted }: DeclaredProject, replaced: string): NetworkPlan {
  // Compose refuses a cycle, so this chain ends.
  const holderOf = (name: string): string => {
    const next = /^service:(.+)/.exec(services[name]?.network_mode ?? "")?.[1];
    return next === undefined ? name : holderOf(next);
  };
  const holder = holderOf(replaced);
  const keys = Object.keys(services[holder]?.networks ?? {});
  // Older files reach `host` and `none` as external networks.
  const builtIn = keys.map((key) => networks[key]?.name).find((name) => name === "host" || name === "none");
  const mode = services[holder]?.network_mode ?? builtIn;
  return {
    lender: wanted.includes(holder) ? holder : undefined,
    mode,
    networks: mode ? [] : keys,
    isFenced: mode ? mode === "none" : keys.length > 0 && keys.every((key) => networks[key]?.internal),
  };
}

/** A container on another's network can publish nothing, so the lender publishes the sandbox's `ports`. */
export function additionsFor(project: DeclaredProject, plan: NetworkPlan, ports: readonly Port[]): Additions {
  const { services, wanted } = project;
  const { lender, networks } = plan;
  if (lender !== undefined) {
    const published = services[lender]?.ports.filter(({ protocol }) => protocol === "tcp") ?? [];
    const lacking = ports.filter(({ container }) => !published.some(({ target }) => target === container))
      .map(({ host = "", container }) => `127.0.0.1:${host}:${container}`);
    return { services: lacking.length > 0 ? { [lender]: { ports: lacking } } : {} };
  }
  const isMade = networks.every((key) => wanted.some((name) => key in (services[name]?.networks ?? {})));
  return {
    services: isMade ? {} : { [NETWORK_MAKER]: { image: NETWORK_MAKER, pull_policy: "never", scale: 0, networks } },
  };
}
