import { failureOf, messageOf } from "../base/errors.ts";
import type { Listing } from "../engine/objects.ts";
import { journalsIn, stagingServedBy } from "./journal.ts";
import { type Adopter, Relabel } from "./relabel.ts";
import { relabelsOf, Reservation } from "./reservation.ts";

/** Reserves every unfinished volume before it first waits. One that fails is noted, and the rest go on. */
export async function resumeListed(adopter: Adopter, listing: Listing): Promise<void> {
  const { store, store: { engine }, note } = adopter;
  const { underWay, unreported } = relabelsOf(store);
  const alone = underWay.size === 0;
  const reserved = journalsIn(listing).flatMap((journal) =>
    journal.registry === store.registry.id && !underWay.has(journal.volume)
      ? [{ journal, reservation: new Reservation(store, journal.volume) }]
      : []
  );
  for (const { journal, reservation } of reserved) {
    using _ = reservation;
    const relabel = new Relabel(adopter, journal);
    try {
      // The listing may be older than the end of the relabel.
      const resume = async (): Promise<boolean> => !!await engine.objects.volume(journal.staging) && relabel.resume();
      if (!await reservation.run(relabel, resume)) continue;
      unreported.set(journal.volume, journal);
      note(`finished relabelling ${journal.volume}`);
    } catch (error) {
      const { message, next } = failureOf(error);
      note(`could not finish relabelling ${journal.volume}: ${message} ${next}`);
    }
  }
  if (alone) await removeStrayHelpers(adopter, listing).catch((error) => note(`tidying up: ${messageOf(error)}`));
}

/** Removes helper containers and images whose staging volume someone has removed. */
async function removeStrayHelpers({ store }: Adopter, listing: Listing): Promise<void> {
  for (const helper of [...listing.containers, ...listing.images]) {
    const staging = stagingServedBy(helper, store.registry.id);
    if (staging === undefined || listing.volumes.some(({ id }) => id === staging)) continue;
    await store.remover.removeAsSeen(helper, { by: "creator" });
  }
}
