// Named points at which a test can hold the daemon, to stage a race.
/** Places where a race can happen. A test holds the daemon at one, acts, and lets it go on. */
export type PausePoint =
  | "claimed"
  | "created"
  | "hashed"
  | "built"
  | "converged"
  | "archiving"
  | "archived"
  | "moving"
  | "trashed"
  | "packing"
  | "packed"
  | "restoring"
  | "restored"
  | "drafted"
  | "copying"
  | "copied"
  | "stopped"
  | "replacing"
  | "replaced"
  | "seeded"
  | "forwarded"
  | "measuring"
  | "planned"
  | "condemned"
  | "removed";

export type Pause = (point: PausePoint) => Promise<void>;

/**
 * With `BOSN_PAUSE_DIR` set, the first task to reach a point whose file is in that directory renames the file to
 * `POINT.reached` and waits until it is deleted.
 */
export function pauseIn(directory: string | undefined): Pause {
  if (!directory) return () => Promise.resolve();
  return async (point) => {
    const reached = `${directory}/${point}.reached`;
    const succeeds = (operation: Promise<unknown>): Promise<boolean> => operation.then(() => true, () => false);
    if (!await succeeds(Deno.rename(`${directory}/${point}`, reached))) return;
    while (await succeeds(Deno.stat(reached))) await new Promise((resolve) => setTimeout(resolve, 10));
  };
}
