// Which entries must come back together, and in what order.
import { RANDOM_NAME } from "../../model/decode.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { Entry, Outline } from "./entries.ts";

const KIND_ORDER: readonly ObjectKind[] = ["image", "network", "volume", "container"];

function mounts({ container }: Entry, volume: string): boolean {
  return container?.mounts.some((mount) => mount.volume === volume) ?? false;
}

/**
 * Adds to the wanted entries what they are of no use without. A container needs its image and its volumes. An anonymous
 * volume needs its container, since nothing else leads to it. `all` are newest first, and `isPresent` says whether the
 * engine has an object under an entry's name.
 */
export function withCompanions(
  wanted: readonly Entry[],
  all: readonly Entry[],
  isPresent: (entry: Entry) => boolean,
): Entry[] {
  const chosen = new Set(wanted);
  const add = (fits: (other: Entry) => boolean): void => {
    const found = all.find(fits);
    if (found && ![...chosen].some(({ kind, name }) => kind === found.kind && name === found.name)) chosen.add(found);
  };
  for (const entry of chosen) {
    const { kind, name, container } = entry;
    if (kind === "volume" && RANDOM_NAME.test(name)) add((other) => other.kind === "container" && mounts(other, name));
    if (kind === "container") {
      add((other) => other.image !== undefined && other.image.id === container?.imageId && !isPresent(other));
    }
    for (const { volume } of container?.mounts ?? []) {
      const isNeeded = kind === "container" || RANDOM_NAME.test(volume);
      if (isNeeded) add((other) => other.kind === "volume" && other.name === volume && !isPresent(other));
    }
  }
  // A container can refer only to one that was created before it.
  const createdAt = ({ container }: Entry): number => container?.createdAt ?? 0;
  return [...chosen].sort((a, b) =>
    KIND_ORDER.indexOf(a.kind) - KIND_ORDER.indexOf(b.kind) || createdAt(a) - createdAt(b)
  );
}

/** The Compose containers that the user removed together with one of these volumes, each with such a volume's entry. */
export function carriersOf(entries: readonly Entry[]): { outline: Outline; entry: Entry }[] {
  const carriers = entries.flatMap((entry) =>
    entry.kind === "volume" && entry.container ? [{ outline: entry.container, entry }] : []
  );
  return [...new Map(carriers.map((carrier) => [carrier.outline.name, carrier])).values()];
}
