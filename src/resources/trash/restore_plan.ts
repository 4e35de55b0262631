// Which archives must come back together, and in what order.
import { RANDOM_NAME } from "../../model/decode.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { Archive, Outline } from "./archives.ts";

const KIND_ORDER: readonly ObjectKind[] = ["image", "network", "volume", "container"];

function mounts({ container }: Archive, volume: string): boolean {
  return container?.mounts.some((mount) => mount.volume === volume) ?? false;
}

/**
 * Adds to the wanted archives what they are of no use without. A container needs its image and its volumes. An anonymous
 * volume needs its container, since nothing else leads to it. `all` are newest first, and `isPresent` says whether the
 * engine has an object under an archive's name.
 */
export function withCompanions(
  wanted: readonly Archive[],
  all: readonly Archive[],
  isPresent: (archive: Archive) => boolean,
): Archive[] {
  const chosen = new Set(wanted);
  const add = (fits: (other: Archive) => boolean): void => {
    const found = all.find(fits);
    if (found && ![...chosen].some(({ kind, name }) => kind === found.kind && name === found.name)) chosen.add(found);
  };
  for (const archive of chosen) {
    const { kind, name, container } = archive;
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
  const createdAt = ({ container }: Archive): number => container?.createdAt ?? 0;
  return [...chosen].sort((a, b) =>
    KIND_ORDER.indexOf(a.kind) - KIND_ORDER.indexOf(b.kind) || createdAt(a) - createdAt(b)
  );
}

/** The Compose containers that the user removed together with one of these volumes, each with such a volume's archive. */
export function carriersOf(archives: readonly Archive[]): { outline: Outline; archive: Archive }[] {
  const carriers = archives.flatMap((archive) =>
    archive.kind === "volume" && archive.container ? [{ outline: archive.container, archive }] : []
  );
  return [...new Map(carriers.map((carrier) => [carrier.outline.name, carrier])).values()];
}
