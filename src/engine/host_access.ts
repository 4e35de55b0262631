import type { EngineInfo } from "./engine.ts";

/** What a container needs in order to use the host's files as it would on a stock Docker. */
export function hostAccess(
  { selinux, remapsUsers }: EngineInfo,
  keepOwners: boolean,
): { SecurityOpt?: string[]; UsernsMode?: string } {
  return {
    // The other way is to relabel the user's files for good, which can lock other programs out of them.
    ...selinux ? { SecurityOpt: ["label=disable"] } : {},
    ...remapsUsers && keepOwners ? { UsernsMode: "host" } : {},
  };
}
