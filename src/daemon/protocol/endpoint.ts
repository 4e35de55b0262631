// The file that tells a CLI where the daemon listens, and the secrets by which each knows the other.
import { attempt } from "../../base/errors.ts";
import { replaceFile } from "../../base/platform/files.ts";
import type { Address } from "../../base/platform/socket.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { Override } from "../../config/policy/policy_keys.ts";

/** How to reach the running daemon, in a file that only its user can read. */
export interface Endpoint {
  readonly pid: number;
  readonly version: string;
  readonly isFromLauncher?: boolean;
  readonly address: Address;
  /** The client sends this to authenticate itself. */
  readonly token: string;
  /** The daemon sends this before the client sends its environment, since anyone may listen on a dead daemon's port. */
  readonly proof: string;
  /** So that `status` can show the daemon's policy without asking it. */
  readonly policy: { readonly path: string; readonly overrides: readonly Override[] };
}

/** Undefined if there is none. It may be a dead daemon's. */
export function readEndpoint(paths: StatePaths): Endpoint | undefined {
  return attempt(() => JSON.parse(Deno.readTextFileSync(paths.endpoint)));
}

export function writeEndpoint(paths: StatePaths, endpoint: Endpoint): void {
  replaceFile(paths.endpoint, JSON.stringify(endpoint));
}
