import * as v from "valibot";
import type { EngineApi } from "../api.ts";

/** Where Buildah keeps cache mounts, outside the engine's storage. `uid` is the user whom the engine runs as. */
export async function cacheMountDirectories(api: EngineApi, uid: number): Promise<string[]> {
  const info = v.object({ store: v.object({ imageCopyTmpDir: v.optional(v.string(), "/var/tmp") }) });
  const { store } = await api.json({ method: "GET", path: "/libpod/info" }, info);
  return ["buildah-cache", `buildah-cache-${uid}`].map((name) => `${store.imageCopyTmpDir}/${name}`);
}
