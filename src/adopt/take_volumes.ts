import { BosnError, type Failure, hasCode } from "../base/errors.ts";
import type { Container, Listing, Volume } from "../engine/objects.ts";
import { podmanObstacle } from "../engine/volume_copy.ts";
import { isOwnedBy } from "../model/labels.ts";
import { backingObstacle, useObstacle } from "./decisions.ts";
import { journalsIn, type RelabelSpec, volumesBefore } from "./journal.ts";
import { assertIdle, removeIdleContainers } from "./make_way.ts";
import { type Adopter, Relabel, throwIfBlocked } from "./relabel.ts";
import { relabelsOf, Reservation } from "./reservation.ts";

export interface Taken {
  readonly volumes: readonly string[];
  readonly failures: readonly (Failure & { readonly volume: string })[];
}

/** The volumes to choose from, with those of an interrupted command as that command saw them. */
export function candidates({ store }: Adopter, listing: Listing): Volume[] {
  const present = new Set(listing.volumes.map(({ id }) => id));
  return volumesBefore(listing.volumes, [
    ...[...relabelsOf(store).unreported.values()].filter(({ volume }) => present.has(volume)),
    ...journalsIn(listing).filter(({ registry }) => registry === store.registry.id),
  ]);
}

/** Why a relabel of the volume cannot begin. */
export async function obstacleTo(
  { store, store: { engine } }: Adopter,
  volume: string,
  listing: Listing,
): Promise<Failure | undefined> {
  const journal = journalsIn(listing).find((one) => one.volume === volume);
  if (journal?.registry === store.registry.id || relabelsOf(store).unreported.has(volume)) return undefined;
  if (journal) {
    return {
      code: "adopt.in_use",
      message: `The registry ${journal.registry} has not finished relabelling ${volume}.`,
      next: `Let it finish or, if it is lost, run \`bosn adopt --from-registry ${journal.registry}\`.`,
    };
  }
  if (!engine.info.copiesVolumesExactly) return podmanObstacle(volume);
  const backing = await engine.objects.volume(volume);
  return (backing && backingObstacle(volume, backing)) ?? useObstacle(volume, listing.containers);
}

/** One volume's failure does not stop the rest. Containers that are `expendable` are removed if they are idle. */
export async function takeVolumes(
  adopter: Adopter,
  specs: readonly RelabelSpec[],
  expendable: (container: Container) => boolean = () => false,
): Promise<Taken> {
  const volumes: string[] = [];
  const failures: Taken["failures"][number][] = [];
  for (const spec of specs) {
    try {
      adopter.signal?.throwIfAborted();
      await takeVolume(adopter, spec, expendable);
      volumes.push(spec.volume);
    } catch (error) {
      if (!(error instanceof BosnError)) throw error;
      failures.push({ volume: spec.volume, code: error.code, message: error.message, next: error.next });
      if (adopter.signal?.aborted || hasCode(error, "engine.unreachable", "engine.timeout")) break;
    }
  }
  return { volumes, failures };
}

async function takeVolume(
  adopter: Adopter,
  spec: RelabelSpec,
  expendable: (container: Container) => boolean,
): Promise<void> {
  const { store, store: { engine } } = adopter;
  const { volume } = spec;
  using reservation = new Reservation(store, volume);
  const listing = await engine.objects.list();
  const resumed = relabelsOf(store).unreported.delete(volume);
  if (resumed && isOurs(adopter, listing, volume)) return;

  const journal = journalsIn(listing).find((one) => one.volume === volume && one.registry === store.registry.id);
  if (journal) {
    const unfinished = new Relabel(adopter, journal);
    if (await reservation.run(unfinished, () => unfinished.resume())) return;
    throw new BosnError(
      "adopt.failed",
      `${volume} was removed before it had been copied.`,
      "Nothing is left to adopt.",
    );
  }

  const staying = listing.containers.filter((container) => !expendable(container));
  throwIfBlocked(await obstacleTo(adopter, volume, { ...listing, containers: staying }));
  const leaving = listing.containers.filter((container) => container.volumes.includes(volume));
  await assertIdle(adopter, leaving);
  await removeIdleContainers(adopter, leaving);
  const relabel = Relabel.of(adopter, spec);
  await reservation.run(relabel, () => relabel.start());
}

function isOurs({ store }: Adopter, { volumes }: Listing, name: string): boolean {
  return volumes.some((volume) => volume.id === name && isOwnedBy(store.registry.id, volume));
}
