// A relabel is recorded in the labels of its staging volume, so that it outlives the daemon and the database. These are
// not a full set of ownership labels, so no pass removes the staging volume.
import * as v from "valibot";
import type { EngineObject, Listing, Volume } from "../engine/objects.ts";
import { bosnLabelsOf, type Labels } from "../model/labels.ts";

const PREFIX = "com.zackees.bosn.relabel.";

export interface RelabelSpec {
  readonly volume: string;
  readonly from: Labels;
  readonly to: Labels;
}

export interface Journal extends RelabelSpec {
  readonly staging: string;
  readonly registry: string;
}

const labels = v.record(v.string(), v.string());
const storedSpec = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ volume: v.string(), from: labels, to: v.pipe(labels, v.check((to) => bosnLabelsOf(to) !== undefined)) }),
);

export function helperLabels({ registry, staging }: Journal): Labels {
  return { [`${PREFIX}registry`]: registry, [`${PREFIX}staging`]: staging };
}

export function stagingLabels(journal: Journal): Labels {
  const { volume, from, to } = journal;
  return { ...helperLabels(journal), [`${PREFIX}order`]: JSON.stringify({ volume, from, to }) };
}

/** If this is one of the registry's helper containers or images, the staging volume that it belongs to. */
export function stagingServedBy({ labels, names }: EngineObject, registryId: string): string | undefined {
  const staging = labels[`${PREFIX}staging`];
  // Labels are inherited, so the name must agree.
  const named = staging !== undefined && names.some((name) => name.startsWith(staging));
  return named && labels[`${PREFIX}registry`] === registryId ? staging : undefined;
}

/** The unfinished relabels of every registry. */
export function journalsIn({ volumes }: Pick<Listing, "volumes">): Journal[] {
  return volumes.flatMap(({ id, labels }) => {
    const spec = v.safeParse(storedSpec, labels[`${PREFIX}order`]);
    const registry = labels[`${PREFIX}registry`];
    const isStaging = spec.success && registry && labels[`${PREFIX}staging`] === id;
    return isStaging ? [{ ...spec.output, staging: id, registry }] : [];
  });
}

/** The volumes as they were before these relabels began, so that a command given again chooses the same ones. */
export function volumesBefore(volumes: readonly Volume[], specs: readonly RelabelSpec[]): Volume[] {
  const byName = new Map(volumes.map((volume) => [volume.id, volume]));
  for (const { volume: id, from } of specs) byName.set(id, { kind: "volume", id, names: [id], labels: from });
  return [...byName.values()].sort((a, b) => a.id < b.id ? -1 : 1);
}
