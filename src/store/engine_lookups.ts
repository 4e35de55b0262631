// The questions behind "cache or data" that a listing cannot answer.
import { ignoring } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { createVolumesReader, hasDefaultLogOptions, readSmallFile } from "../engine/helper_container.ts";
import { isStillServed } from "../engine/image_transfer.ts";
import { readImageChange } from "../engine/inventory_usage.ts";
import type { Image } from "../engine/objects.ts";
import { cacheMarksFor } from "../model/cache_places.ts";
import type { Resource } from "../model/resource.ts";
import { canList } from "../base/platform/files.ts";
import type { Host } from "../base/platform/host.ts";
import { withHelper } from "./helpers.ts";
import type { ResourceStore } from "./store.ts";

export interface EngineLookups {
  /** The keys of those volumes whose root has a cache mark. A volume that cannot be read has none. */
  findCacheMarks(volumes: readonly Resource[]): Promise<Set<string>>;
  /** Whether a registry confirms that it still serves the image. */
  isStillServed(image: Image): Promise<boolean>;
  /** When the image was made or last tagged. Undefined if it is gone. */
  imageChangedAt(image: Image): Promise<number | undefined>;
  /** Whether the engine's own settings choose logging options. */
  hasDefaultLogOptions(): Promise<boolean>;
}

type ReadFile = (pathBelowVolumes: string) => Promise<string | undefined>;

/**
 * Returns the questions about caches that only the engine can answer. `isLocal` says whether the engine's data root is
 * on this machine.
 */
export function engineLookups(store: ResourceStore, host: Host, isLocal: () => Promise<boolean>): EngineLookups {
  const { engine, engine: { api, info } } = store;
  let logOptions: { readonly engineTime: number; readonly answer: Promise<boolean> } | undefined;

  const marksIn = async (volumes: readonly Resource[], read: ReadFile): Promise<Set<string>> => {
    const marked = new Set<string>();
    for (const { key, name, evidence } of volumes) {
      for (const { file, startsWith } of cacheMarksFor(evidence.mountedAt ?? [])) {
        if ((await read(`${name}/_data/${file}`).catch(() => undefined))?.startsWith(startsWith)) marked.add(key);
      }
    }
    return marked;
  };

  return {
    imageChangedAt: ({ id }) => readImageChange(api, id),
    async findCacheMarks(volumes) {
      const directory = `${info.dataRoot}/volumes`;
      if (volumes.length === 0) return new Set();
      if (await isLocal() && await canList(directory)) {
        return await marksIn(volumes, (path) => readStart(`${directory}/${path}`));
      }
      const found = withHelper(store, async (container) => {
        await createVolumesReader(engine, container);
        return await marksIn(volumes, (path) => readSmallFile(api, { container, path: `/volumes/${path}` }));
      });
      return await found.catch(ignoring("engine.refused")) ?? new Set();
    },

    isStillServed: (image) => isStillServed(api, host, image),

    hasDefaultLogOptions() {
      // The engine's `time` changes whenever the daemon connects to it again, as after a restart with new settings.
      if (logOptions?.engineTime === info.time) return logOptions.answer;
      const answer = withHelper(store, async (name) => {
        await api.call({
          method: "POST",
          path: "/containers/create",
          query: { name },
          json: { Image: name, Cmd: ["never-started"] },
        });
        return await hasDefaultLogOptions(api, name);
      }).catch(() => true);
      logOptions = { engineTime: info.time, answer };
      return answer;
    },
  };
}

/** A container may have put a link or a pipe at the path, so only a regular file is opened. */
async function readStart(path: string): Promise<string | undefined> {
  if (!(await Deno.lstat(path)).isFile) return undefined;
  using file = await Deno.open(path);
  const start = new Uint8Array(64);
  return decode(start.subarray(0, await file.read(start) ?? 0));
}
