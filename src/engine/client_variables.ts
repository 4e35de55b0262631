// The variables that tell Docker's clients where to go. Each call through a shim loads this, so it imports next to nothing.
import { below, type Environment, homeDirectory, type Host } from "../base/platform/host.ts";

/** Holds the project name that bosn chose, so that a nested bosn does not take it for the user's. */
export const CHOSEN_PROJECT = "BOSN_COMPOSE_PROJECT";
/** Counts the shims that a call has passed, one letter each. A call that has passed one goes to the real Docker. */
export const SHIM_DEPTH = "BOSN_SHIM_DEPTH";

/** The variables that choose an engine. Behind a door, their former values are kept under the prefix `OUTER`. */
export const ENGINE_VARIABLES = [
  "DOCKER_HOST",
  "DOCKER_CONTEXT",
  "DOCKER_TLS",
  "DOCKER_TLS_VERIFY",
  "DOCKER_CERT_PATH",
];
export const OUTER = "BOSN_OUTER_";
const DOOR_ADDRESS = /\/door-[0-9a-f]{12}\.sock$/;

export function configDirectory(host: Host): string {
  return host.env.DOCKER_CONFIG || below(host, homeDirectory(host), ".docker");
}

export function isDoorAddress(address: string | undefined): boolean {
  return DOOR_ADDRESS.test(address ?? "");
}

/** The variables that chose the engine before any door did. One that was not set is empty. */
export function outerEngineVariables({ env }: Host): Environment {
  const atDoor = isDoorAddress(env.DOCKER_HOST);
  // A door empties all but DOCKER_HOST, so a value in any other has been set since.
  const valueOf = (name: string): string | undefined =>
    !atDoor ? env[name] : name === "DOCKER_HOST" ? env[OUTER + name] : env[name] || env[OUTER + name];
  return Object.fromEntries(ENGINE_VARIABLES.map((name) => [name, valueOf(name) ?? ""]));
}

/** The variables that send a client to a door, and remember where it would have gone. */
export function doorVariablesFor(host: Host, socket: string): Environment {
  const outer = Object.entries(outerEngineVariables(host));
  return {
    // Any of the others would lead a client past the door, or make it speak TLS there.
    ...Object.fromEntries(outer.flatMap(([name, value]) => value ? [[OUTER + name, value], [name, ""]] : [])),
    DOCKER_HOST: `unix://${socket}`,
  };
}
