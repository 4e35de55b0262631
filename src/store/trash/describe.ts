// What an entry of the trash records about its object, apart from the files.
import * as v from "valibot";
import { HOUR, SECOND } from "../../base/clock.ts";
import { type Container, type EngineObject, nameOf, type Volume } from "../../engine/objects.ts";
import { isBosnLabel } from "../../model/labels.ts";
import { type Resource, resourceKey } from "../../model/resource.ts";
import type { MetaKey } from "../registry/registry.ts";
import { isWorktree } from "../registry/workspaces.ts";
import { describedBy } from "../keeping.ts";
import { isProven } from "../proof.ts";
import { saveRow } from "../saved_row.ts";
import type { ResourceStore } from "../store.ts";
import type { NewDescription, Outline } from "./entries.ts";
import type { Archiving } from "./trash.ts";
import { withoutSecrets } from "./volume_options.ts";

/** A volume that lived for less is among the first to leave a full trash. */
export const SHORT_LIFE_MS = HOUR;

/** When restored volumes were first made. One that is older than a short life needs no record any more. */
const RESTORED_AGES: MetaKey<{ volume: string; bornAt: number; restoredAt: number }[]> = {
  name: "restored_ages",
  schema: v.array(v.object({ volume: v.string(), bornAt: v.number(), restoredAt: v.number() })),
};

/** Lets a restored volume keep its age. An unknown age counts as old. */
export function keepAge({ registry, clock }: ResourceStore, volume: string, bornAt: number = 0): void {
  const now = clock.now();
  const others = (registry.get(RESTORED_AGES) ?? [])
    .filter((one) => one.volume !== volume && now - one.restoredAt < SHORT_LIFE_MS);
  registry.ifWritable(() => registry.set(RESTORED_AGES, [...others, { volume, bornAt, restoredAt: now }]));
}

function bornAt({ registry }: ResourceStore, { id, createdAt }: Volume, row: Resource | undefined): number | undefined {
  const created = Date.parse(createdAt ?? "");
  if (Number.isNaN(created)) return undefined;
  // The engine gives whole seconds. A volume that is newer than the restore is another volume.
  const restored = registry.get(RESTORED_AGES)?.find((one) => one.volume === id && created <= one.restoredAt + SECOND);
  return Math.min(created, row?.createdAt ?? Infinity, restored?.bornAt ?? Infinity);
}

export function provenRow({ registry }: ResourceStore, object: EngineObject): Resource | undefined {
  const row = registry.resources.get(resourceKey(object.kind, object.id));
  return row && isProven(row, object, registry.id) ? row : undefined;
}

export function describeRemoval(
  store: ResourceStore,
  object: EngineObject,
  { from, by, as, attachedTo, isOneShot, shownAs }: Archiving,
): Omit<NewDescription, "layout"> {
  const row = provenRow(store, object);
  const users = row ? store.classifier().usersOf(row.key) : [];
  const common = {
    kind: object.kind,
    name: as ?? nameOf(object),
    labels: {},
    from,
    by,
    isOneShot,
    isOfWorktree: users.length > 0 && users.every(isWorktree),
    row: row && as === undefined ? saveRow(store.registry, row) : undefined,
    removedAt: store.clock.now(),
  };
  if (object.kind !== "volume") return common;
  return {
    ...common,
    ...withoutSecrets(object.options ?? {}),
    labels: object.labels,
    shownAs,
    driver: object.driver,
    bornAt: bornAt(store, object, row),
    vaultBytes: row?.bytes ?? 0,
    container: attachedTo && describedBy(attachedTo).project ? outlineOf(attachedTo) : undefined,
  };
}

export function outlineOf(container: Container): Outline {
  const { id, imageId, mounts } = container;
  const labels = Object.entries(container.labels).filter(([name]) =>
    isBosnLabel(name) || name.startsWith("com.docker.compose.")
  );
  return {
    id,
    name: nameOf(container),
    imageId,
    createdAt: container.details?.createdAt,
    labels: Object.fromEntries(labels),
    mounts: [...mounts],
  };
}
