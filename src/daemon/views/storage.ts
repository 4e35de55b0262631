// What takes the room, for `status`. The sizes are read as `scan` reads them, so the two give the same total.
import { SECOND } from "../../base/clock.ts";
import { ignoring } from "../../base/errors.ts";
import { totalBytes } from "../../base/units.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import { cacheBytesOf, type Contents, isPartlyMeasured, readContents } from "../../cleanup/scan/engine_contents.ts";
import { isOfTrash } from "../../cleanup/scan/groups.ts";
import { ownLabels } from "../../model/labels.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { MEASUREMENT } from "../../store/registry/measurement.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { Reader } from "./reader.ts";
import type { ResourceView, StatusView } from "./status.ts";

/** On an engine that takes longer than this to measure, the daemon's last measurement is shown, with its age. */
const MEASURED_WITHIN_MS = 3 * SECOND;

export interface StoragePart {
  /** One of bosn's resources, or else whose the bytes are. */
  readonly owner: ResourceView | "shared-layers" | "build-cache" | "another-bosn" | "others";
  readonly bytes: number;
}

export interface Storage {
  readonly parts: readonly StoragePart[];
  readonly bytes: number;
  readonly isLowerBound: boolean;
  /** Absent if the sizes were read just now. */
  readonly measuredAt?: number;
}

/** Undefined if the engine is away, or is slow to measure and the stored sizes will do. */
export async function measureNow(reader: Reader, progress: (text: string) => void): Promise<Contents | undefined> {
  const { registry } = reader;
  const hasAllSizes = registry?.get(MEASUREMENT) !== undefined &&
    registry.resources.all().every(({ bytes, engineId }) => bytes !== null || engineId === null);
  return await (hasAllSizes ? measureQuickly(reader, progress) : measure(reader, progress));
}

/** Undefined if the engine is away, or is slow to measure. */
export async function measureQuickly(
  reader: Reader,
  progress: (text: string) => void = () => {},
): Promise<Contents | undefined> {
  const stop = new AbortController();
  let contents: Contents | undefined;
  await waitAtMost(measure(reader, progress, stop.signal).then((read) => void (contents = read)), MEASURED_WITHIN_MS);
  stop.abort();
  return contents;
}

function measure(
  reader: Reader,
  progress: (text: string) => void,
  signal?: AbortSignal,
): Promise<Contents | undefined> {
  return reader.engine().then((engine) => readContents(engine, reader.viewer.host, progress, signal))
    .catch(ignoring("engine.unreachable", "engine.timeout", "engine.refused"));
}

export function storageNow(contents: Contents, registry: Registry | undefined, view?: StatusView): Storage {
  const keys = new Map(registry?.resources.all().map(({ kind, engineId, key }) => [`${kind}:${engineId}`, key]));
  const resources = new Map(view?.resources.map((one) => [one.key, one]));
  const items = contents.items.filter(({ object }) => !isOfTrash(object, registry));
  const parts: StoragePart[] = [
    ...items.map(({ object, bytes }): StoragePart => {
      const resource = resources.get(keys.get(sightingKey(object)) ?? sightingKey(object));
      const isAnothers = (ownLabels(object)?.registry ?? registry?.id) !== registry?.id;
      return { owner: resource ?? (isAnothers ? "another-bosn" : "others"), bytes: bytes ?? 0 };
    }),
    { owner: "shared-layers", bytes: contents.sharedLayerBytes },
    { owner: "build-cache", bytes: cacheBytesOf(contents) },
  ];
  return { parts, bytes: totalBytes(parts), isLowerBound: isPartlyMeasured(contents) };
}

export function storageAsMeasured({ resources, measured, census, total }: StatusView): Storage {
  const parts: StoragePart[] = [
    ...resources.map((owner) => ({ owner, bytes: owner.bytes ?? 0 })),
    { owner: "shared-layers", bytes: measured?.sharedLayerBytes ?? 0 },
    { owner: "build-cache", bytes: measured?.unattributedCacheBytes ?? 0 },
    { owner: "another-bosn", bytes: census?.foreign.bytes ?? 0 },
    { owner: "others", bytes: census?.unlabeled.bytes ?? 0 },
  ];
  const unmeasured = total.unmeasured + (census?.foreign.unmeasured ?? 0) + (census?.unlabeled.unmeasured ?? 0);
  return { parts, bytes: totalBytes(parts), isLowerBound: unmeasured > 0, measuredAt: measured?.at ?? 0 };
}
