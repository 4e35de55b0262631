// Measures containers and volumes, which means walking their files.
import { posix } from "node:path";
import type { Clock } from "../../base/clock.ts";
import { estimateLogBytes, keepsLog, readDiskUsage, readLayerSizes } from "../../engine/disk_usage.ts";
import type { Engine } from "../../engine/engine.ts";
import { FILES, walkLocally } from "./allocated.ts";
import { eachAnswered } from "./each_answered.ts";
import type { Probe } from "./probe.ts";
import { isMissing, treeSizes } from "./tree_sizes.ts";

export interface FileSource {
  readonly engine: Engine;
  readonly clock: Clock;
  readonly isLocal: boolean;
  readonly probe?: Pick<Probe, "run">;
}

/** By name. One that could not be measured is left out. */
export async function volumeSizes(source: FileSource, names: readonly string[]): Promise<Map<string, number>> {
  const { engine: { api, info }, clock, isLocal, probe } = source;
  const pathOf = (name: string): string => `${info.dataRoot}/volumes/${name}`;
  const walked = await treeSizes(names.map(pathOf), isLocal, probe);
  const isLeft = (name: string): boolean => !walked.has(pathOf(name)) && !(isLocal && isMissing(pathOf(name)));
  // The engine can only walk all of them, so it is the last resort.
  const usage = names.some(isLeft) ? await readDiskUsage(api, clock, "volume") : undefined;
  return new Map(names.flatMap((name) => {
    const bytes = walked.get(pathOf(name)) ?? usage?.volumes.get(name) ?? undefined;
    return bytes === undefined ? [] : [[name, bytes]];
  }));
}

/** How many files each volume has, by name. */
export async function volumeFiles(
  { engine: { info }, isLocal, probe }: FileSource,
  names: readonly string[],
): Promise<Map<string, number>> {
  const counts = await treeSizes(names.map((name) => `${info.dataRoot}/volumes/${name}`), isLocal, probe, FILES);
  return new Map([...counts].map(([path, files]) => [posix.basename(path), files]));
}

/** The writable layer and, `withLogs`, the log. By id. One that could not be measured is left out. */
export async function containerSizes(
  { engine: { api, info }, isLocal }: FileSource,
  ids: readonly string[],
  withLogs: (id: string) => boolean,
  onLog?: (id: string, bytes: number) => void,
): Promise<Map<string, number>> {
  const pathOf = (id: string): string => `${info.dataRoot}/containers/${id}`;
  const [layers, logs] = await Promise.all([readLayerSizes(api, ids), walkLocally(isLocal ? ids.map(pathOf) : [])]);
  const sizes = new Map<string, number>();
  await eachAnswered([...layers], async ([id, layer]) => {
    if (layer === null) return;
    const log = logs.get(pathOf(id)) ?? (withLogs(id) && await keepsLog(api, id) ? await estimateLogBytes(api, id) : 0);
    sizes.set(id, layer + log);
    onLog?.(id, log);
  });
  return sizes;
}
