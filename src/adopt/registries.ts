// What other bosn registries have on the engine, and which of it may be taken.
import { BosnError } from "../base/errors.ts";
import type { EngineObject, Listing, Volume } from "../engine/objects.ts";
import { bosnLabelsOf, labelsOf, ownLabels } from "../model/labels.ts";
import { journalsIn, type RelabelSpec } from "./journal.ts";

/** Each registry's objects by its id. One with nothing but an unfinished relabel is there too. */
export function objectsByRegistry(listing: Listing): Map<string, EngineObject[]> {
  const found = new Map<string, EngineObject[]>(journalsIn(listing).map(({ registry }) => [registry, []]));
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

export function transferSpec(selector: string, volumes: readonly Volume[], registry: string): RelabelSpec {
  const refuse = (message: string, next: string): BosnError => new BosnError("adopt.failed", message, next);
  const name = /^volume:(.+)$/.exec(selector)?.[1];
  if (name === undefined) {
    throw refuse(`Cannot transfer "${selector}": only a volume can be relabelled.`, "Write it as volume:NAME.");
  }
  const volume = volumes.find(({ id }) => id === name);
  if (!volume) throw refuse(`There is no volume ${name}.`, "See what there is with `docker volume ls`.");
  const owner = ownLabels(volume)?.registry;
  if (owner === undefined) {
    throw refuse(`${name} lacks a full set of bosn's labels.`, "If clud, soldr or zccache made it, use --legacy.");
  }
  if (owner === registry) throw refuse(`${name} belongs to this registry already.`, "Nothing needs transferring.");
  return reownSpec(volume, registry);
}

/** Moves a volume of another registry to ours. It gets the `name` label, or it would still look like Python bosn's. */
export function reownSpec({ id: name, labels }: Volume, registry: string): RelabelSpec {
  const metadata = bosnLabelsOf(labels);
  if (!metadata) throw new Error(`${name} has no bosn labels`);
  return { volume: name, from: labels, to: { ...labels, ...labelsOf({ ...metadata, registry, name }) } };
}
