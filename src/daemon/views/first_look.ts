// Stands in for the registry on a machine that has none yet, so that every figure can still be shown.
import { ignoring } from "../../base/errors.ts";
import { cacheBytesOf, readContents } from "../../cleanup/scan/engine_contents.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { Database } from "../../store/registry/database.ts";
import { MEASUREMENT } from "../../store/registry/measurement.ts";
import { migrate } from "../../store/registry/migrations.ts";
import { Registry } from "../../store/registry/registry.ts";
import type { Reader, Viewer } from "./reader.ts";

/** Returns an empty registry in memory, with the sizes of all that the engine has now. */
export async function emptyRegistry(reader: Reader<Pick<Viewer, "paths" | "host">>): Promise<Registry> {
  const database = new Database(":memory:", false);
  migrate(database, 0);
  const registry = new Registry(database, "");
  const engine = await reader.engine().catch(ignoring("engine.unreachable", "engine.timeout"));
  if (!engine) return registry;
  const contents = await readContents(engine, reader.viewer.host, () => {});
  const { items, sharedLayerBytes } = contents;
  const otherBytes = Object.fromEntries(
    items.flatMap(({ object, bytes }) => bytes === null ? [] : [[sightingKey(object), bytes]]),
  );
  const unattributedCacheBytes = cacheBytesOf(contents);
  const sizes = { otherBytes, managedImageBytes: otherBytes, sharedLayerBytes, unattributedCacheBytes };
  registry.set(MEASUREMENT, { at: Date.now(), cacheGroups: [], ownCacheBytes: 0, ...sizes });
  return registry;
}
