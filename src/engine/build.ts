// Builds an image through the Engine API.
import { BosnError } from "../base/errors.ts";
import type { Host } from "../base/platform/host.ts";
import { load } from "../base/platform/load.ts";
import type { EngineApi } from "./api.ts";
import type { BuildEvent } from "./build_event.ts";
import { inspectedImage } from "./object_replies.ts";

export interface BuildContext {
  /** Travels beside the tar, so that `COPY .` sees only what belongs to the context. */
  readonly dockerfile: Uint8Array;
  /** A tar, read only if the build uses the context. If it throws, the build stops and rejects with that error. */
  readonly chunks: AsyncIterable<Uint8Array>;
  /** How many of the Dockerfile's lines come before the stage after the target. Undefined if there is none. */
  readonly linesToTarget?: number;
  /** The external images that the target reaches. */
  readonly baseImageIds?: readonly string[];
}

export interface BuildRequest {
  readonly context: BuildContext;
  readonly tag: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly buildArgs: Readonly<Record<string, string>>;
  readonly target?: string;
  readonly platform?: string;
  /** For a build that only buildx can run: its arguments, in place of `context`. */
  readonly buildx?: readonly string[];
  /** Unique to this build, of `[a-z0-9-]`. It shows in the descriptions of the cache records that the upload leaves. */
  readonly buildId: string;
  /** The caller's environment, which says where its logins are. */
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly onEvent: (event: BuildEvent) => void;
}

/**
 * Builds and tags one image with BuildKit or Buildah, on the external images that the engine already has. Aborting
 * stops the running step and rejects with the signal's reason.
 */
export async function buildImage(api: EngineApi, request: BuildRequest): Promise<{ imageId: string }> {
  if (request.buildx) {
    if (api.podman) {
      throw new BosnError(
        "engine.unsupported",
        "`secrets`, `ssh`, `contexts` and `cache_from` need buildx.",
        "Use Docker.",
      );
    }
    await (await load<typeof import("./buildkit/buildx.ts")>("engine/buildkit/buildx.ts")).runBuildx(
      api.address,
      request,
      request.buildx,
    );
    const path = `/images/${encodeURIComponent(request.tag)}/json`;
    return { imageId: (await api.json({ method: "GET", path }, inspectedImage)).id };
  }
  if (api.podman) {
    const { runPodmanBuild } = await load<typeof import("./podman/build.ts")>("engine/podman/build.ts");
    return { imageId: await runPodmanBuild(api, api.podman, request) };
  }
  // node:http2 is slow to load, and most daemons never build.
  const { runBuild } = await load<typeof import("./buildkit/client.ts")>("engine/buildkit/client.ts");
  return { imageId: await runBuild(api, request) };
}
