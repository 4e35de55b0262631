// Walking files is slow, so a container or volume is measured again only if it may have changed.
import type { Resource } from "../../model/resource.ts";

/** What could be writing to it: nothing, only a sandbox that has no command, or a command or service. */
export type Use = "none" | "idle-sandbox" | "running";

/** For each kind of use, whether the disk has changed enough since the last walk of such resources to walk them again. */
export type Drift = Readonly<Record<Use, boolean>>;

export function mayHaveChanged(
  { revision, measuredRevision, measuredInUse }: Pick<Resource, "revision" | "measuredRevision" | "measuredInUse">,
  use: Use,
  drift: Drift,
): boolean {
  return revision !== measuredRevision || measuredInUse !== (use !== "none") || drift[use];
}
