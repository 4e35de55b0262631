// What other bosn registries have on the engine, and which of it may be taken.
import { BosnError } from "../../base/errors.ts";
import type { EngineObject, Listing, Volume } from "../../engine/objects.ts";
import { ownLabels } from "../../model/labels.ts";
import type { Registry } from "../registry/registry.ts";
import { matchObjects } from "../proof.ts";
import type { Adoptable } from "./take_volumes.ts";

/** The listing without the volumes that the registry has adopted, which still carry their old labels. */
export function withoutAdopted(listing: Listing, registry: Registry | undefined): Listing {
  const rows = registry?.resources.all().filter(({ proof }) => proof === "created") ?? [];
  const adopted = new Set(registry && matchObjects(rows, listing, registry.id).values());
  return { ...listing, volumes: listing.volumes.filter((volume) => !adopted.has(volume)) };
}

/** Each registry's objects by its id.  */
export function objectsByRegistry(listing: Listing): Map<string, EngineObject[]> {
  const found = new Map<string, EngineObject[]>();
  for (const object of [...listing.containers, ...listing.volumes, ...listing.images]) {
    const id = ownLabels(object)?.registry;
    if (id !== undefined) found.get(id)?.push(object) ?? found.set(id, [object]);
  }
  return found;
}

/** The id to take. Undefined if none was asked for and none is there. */
export function chooseRegistry(asked: string | undefined, found: readonly string[]): string | undefined {
  if (asked === undefined ? found.length <= 1 : found.includes(asked)) return asked ?? found[0];
  const choices = found.toSorted().map((id) => `\n  bosn adopt --from-registry ${id}`).join("");
  if (asked === undefined) {
    throw new BosnError(
      "adopt.ambiguous",
      `The engine has objects of ${found.length} registries.`,
      `Choose one:${choices}`,
    );
  }
  throw new BosnError(
    "adopt.failed",
    `No container, volume or image belongs to the registry ${asked}.`,
    choices ? `Choose one that is there:${choices}` : "Check that this is the engine that it used.",
  );
}

export function alreadyOwn(volume: string): BosnError {
  return new BosnError("adopt.failed", `${volume} belongs to this registry already.`, "Nothing needs transferring.");
}

/** Finds the volume that `--transfer volume:NAME` means. */
export function volumeToTransfer(selector: string, volumes: readonly Volume[], registry: string): Adoptable {
  const refuse = (message: string, next: string): BosnError => new BosnError("adopt.failed", message, next);
  const name = /^volume:(.+)$/.exec(selector)?.[1];
  if (name === undefined) {
    throw refuse(`Cannot transfer "${selector}": only a volume can be transferred.`, "Write it as volume:NAME.");
  }
  const volume = volumes.find(({ id }) => id === name);
  if (!volume) throw refuse(`There is no volume ${name}.`, "See what there is with `docker volume ls`.");
  const metadata = ownLabels(volume);
  if (!metadata) {
    throw refuse(`${name} lacks a full set of bosn's labels.`, "If clud, soldr or zccache made it, use --legacy.");
  }
  if (metadata.registry === registry) throw alreadyOwn(name);
  return { volume, metadata, source: metadata.registry };
}
