// Which snapshot a name means, and which volume each part of a snapshot goes into.

import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { oneLine } from "../../base/text.ts";
import { checkoutRootOf } from "../checkouts.ts";
import { COMPOSE_PROJECT } from "../../model/labels.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { Workspace } from "../../store/registry/workspaces.ts";
import type { SnapshotPart } from "../../store/trash/entries.ts";
import { listSnapshots, type Snapshot, workspaceOfSnapshot } from "../../store/trash/snapshot_entries.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { whereIs } from "../../store/scope/known_workspaces.ts";
import { realPath } from "../../store/scope/workspace.ts";
import type { CheckoutVolume } from "./checkout_volumes.ts";

export interface SnapshotPlace {
  readonly snapshot: Snapshot;
  /** The root of the checkout that took it, wherever that is now. */
  readonly checkout: string;
  readonly isOwn: boolean;
  readonly isOfRepository: boolean;
}

export function repositoryOf(directory: string): string {
  const checkout = owningCheckout(directory);
  return checkout ? realPath(checkout.commonDir) : directory;
}

/** Every snapshot, newest first, as seen from one workspace. */
export function placeSnapshots(directory: string, registry: Registry | undefined, here: Workspace): SnapshotPlace[] {
  const rootOf = ({ checkout, directory }: Workspace): string => checkout?.root ?? directory;
  return listSnapshots(directory).map((snapshot) => {
    const taker = workspaceOfSnapshot(registry, snapshot);
    const place = whereIs(taker);
    const isGone = place.state === "gone";
    const checkout = isGone ? rootOf(taker) : checkoutRootOf(place.directory);
    const repository = isGone ? snapshot.snapshot.repository : repositoryOf(checkout);
    return {
      snapshot,
      checkout,
      // A main checkout that was cloned again at its path gets its volumes back too.
      isOwn: checkout === rootOf(here) && !(isGone && snapshot.isOfWorktree),
      isOfRepository: repository === repositoryOf(rootOf(here)),
    };
  });
}

/** With no name, this checkout's newest. A name means this checkout's snapshot, or else the repository's only one. */
export function chooseSnapshot(all: readonly SnapshotPlace[], nameOrId: string | undefined): SnapshotPlace {
  const nameOf = ({ snapshot }: SnapshotPlace): string => snapshot.snapshot.name;
  const named = all.filter((one) =>
    nameOrId === undefined ? one.isOwn : one.isOfRepository && nameOf(one) === nameOrId
  );
  const chosen = all.find(({ snapshot }) => snapshot.id === nameOrId) ?? named.find(({ isOwn }) => isOwn) ??
    (named.length === 1 ? named[0] : undefined);
  if (chosen) return chosen;
  if (named.length > 1) {
    const choices = named.map(({ snapshot, checkout }) => `\n  ${snapshot.id}  ${oneLine(checkout)}`).join("");
    throw new BosnError(
      "snapshot.ambiguous",
      `Several checkouts have a snapshot named ${nameOrId}:${choices}`,
      "Give its id.",
    );
  }
  const close = nameOrId && nearest(nameOrId, all.filter((one) => one.isOfRepository).map(nameOf));
  throw new BosnError(
    "snapshot.unknown",
    nameOrId === undefined ? "This checkout has no snapshot." : `This repository has no snapshot named ${nameOrId}.`,
    close ? `Did you mean "${close}"?` : "`bosn snapshot ls` lists them, and `bosn snapshot save` takes one.",
  );
}

/**
 * The volume of this checkout that has the part's role. Undefined if the checkout has none. A checkout's own snapshot
 * goes only into the project that it was taken from, and another checkout's never into a side project.
 */
export function counterpartOf(
  part: SnapshotPart,
  parts: readonly SnapshotPart[],
  volumes: readonly CheckoutVolume[],
  isOwn: boolean,
): CheckoutVolume | undefined {
  const same = volumes.find(({ volume }) => volume.id === part.volume);
  if (same) return same;
  const takenFrom = part.labels[COMPOSE_PROJECT] ?? part.row?.project;
  const fitsProject = ({ project, isOfSideProject }: CheckoutVolume): boolean =>
    project === takenFrom || (isOwn && takenFrom ? false : !isOfSideProject);
  const candidates = volumes.filter(fitsProject).filter(({ role, volume, projectPath }) =>
    role === part.role && !parts.some((other) => other.volume === volume.id) &&
    (projectPath === undefined || part.projectPath === undefined || projectPath === part.projectPath)
  );
  const rivals = parts.filter(({ role, projectPath, volume }) =>
    role === part.role && !volumes.some((one) => one.volume.id === volume) &&
    (projectPath === undefined || part.projectPath === undefined || projectPath === part.projectPath)
  );
  if (candidates.length === 0 || (candidates.length === 1 && rivals.length === 1)) return candidates[0];
  throw new BosnError(
    "snapshot.ambiguous",
    `Several projects have a volume "${part.role}", so it is not clear where ${part.volume} belongs.`,
    "Start each project with `docker compose up`, which shows bosn its directory, then try again.",
  );
}
