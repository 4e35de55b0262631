// Images made by committing a container: a pack after `image_setup`, and a snapshot of a sandbox as it stands.
import { sha256 } from "../../base/hash.ts";
import { formatBytes, GIB } from "../../base/units.ts";
import { type BuildDeps, type Requester, runJob } from "../build/images.ts";
import type { Job, Watcher } from "../build/job.ts";
import type { Disk } from "../../cleanup/disk/disk.ts";
import type { EngineApi } from "../../engine/api.ts";
import { runToEnd, scriptArgv } from "../../engine/exec.ts";
import type { ImageDetails } from "../../engine/objects.ts";
import { importTree } from "../../engine/volume_copy.ts";
import { type ExecContext, runSteps } from "../exec/step.ts";
import type { Stack } from "../../config/manifest/stack.ts";
import { committedTag } from "../../model/names.ts";
import { newResource, type Resource } from "../../model/resource.ts";
import type { Environment } from "../../base/platform/host.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { Lease } from "../../store/lease.ts";
import { pathBelow } from "../../store/scope/workspace.ts";
import { declaredBinds } from "../binds.ts";
import { withScratch } from "../containers.ts";

export interface PackDeps {
  readonly builds: BuildDeps;
  readonly disk: Pick<Disk, "space">;
  readonly paths: StatePaths;
}

export interface PackSpec {
  readonly stack: Stack;
  readonly worktree: string;
  readonly base: ImageDetails;
  /** The proxy variables of the caller's Docker configuration. */
  readonly proxies: Environment;
  /** Make it again even if it exists. */
  readonly afresh: boolean;
}

/** The key leaves out `setup` and host paths, so that every worktree finds the same pack. */
function packKey({ imageSetup, env, mounts, start, ready }: Stack, base: ImageDetails): string {
  const attached = mounts.map(({ source, destination, readonly }) => [source, destination, readonly]);
  const baseId = base.chosenPlatform ? `${base.id} ${base.chosenPlatform}` : base.id;
  return `sha256:${sha256(JSON.stringify([baseId, imageSetup, env, attached, start, ready ?? null]))}`;
}

/** The pack, made if need be. Undefined if there is too little free space to make one. */
export async function ensurePack(
  { builds, disk, paths }: PackDeps,
  requester: Requester,
  spec: PackSpec,
): Promise<ImageDetails | undefined> {
  const { lease, policy, watcher } = requester;
  const generation = packKey(spec.stack, spec.base);
  const existing = async (): Promise<ImageDetails | undefined> => {
    const resource = lease.store.registry.resources.newest("pack", generation);
    return resource && await claimImage(lease, resource);
  };
  const found = spec.afresh ? undefined : await existing();
  if (found) return found;

  const free = (await disk.space("now"))?.engine.freeBytes ?? Infinity;
  if (free < policy.min_free_gb * GIB) {
    watcher({
      type: "note",
      text: `not packing: ${
        formatBytes(free)
      } is free, under min_free_gb (${policy.min_free_gb}), so image_setup runs in each sandbox`,
    });
    return undefined;
  }
  const work = async (job: Job): Promise<void> => {
    using _lock = await lease.store.locks.acquire(`pack ${generation}`);
    if (spec.afresh || !await existing()) await makePack(paths, lease, spec, generation, job);
  };
  await runJob(builds, requester, { kind: "pack", product: generation, work });
  return await existing();
}

async function makePack(
  paths: StatePaths,
  lease: Lease,
  { stack, worktree, base, proxies }: PackSpec,
  generation: string,
  job: Job,
): Promise<void> {
  const { engine: { objects, api }, registry, clock } = lease.store;
  const startedAt = clock.now();
  job.emit({
    type: "note",
    text: `packing ${stack.name} (job ${job.id}): this machine has no pack of its image and image_setup`,
  });
  const apart = stack.mounts.filter(({ hostPath }) =>
    pathBelow(worktree, hostPath) === undefined && pathBelow(hostPath, worktree) === undefined
  );
  await withScratch(
    paths,
    lease,
    { image: base, env: stack.env, binds: declaredBinds(apart), mounts: [] },
    async ({ id }) => {
      await upload(api, id, stack);
      await runSteps(
        rootContext(api, id, base, proxies),
        "image_setup",
        stack.imageSetup,
        (event) => job.emit(event),
        job.signal,
      );
      await objects.stop(id);
      const { key } = await commitImage(lease, id, base, "pack", generation);
      registry.resources.recordCost(key, clock.now() - startedAt);
    },
  );
}

async function upload(api: EngineApi, container: string, { lifecycle }: Stack): Promise<void> {
  for (const { path, read } of lifecycle?.uploads ?? []) {
    await runToEnd(api, container, { argv: scriptArgv('mkdir -p "$1"', path), user: "0" });
    await importTree(api, { container, path }, read());
  }
}

/** Only the commands get the proxies, not the container, and nothing else of the caller's. So no secret is packed. */
function rootContext(api: EngineApi, containerId: string, { workdir }: ImageDetails, env: Environment): ExecContext {
  return {
    api,
    containerId,
    user: "0",
    env,
    directory: { path: workdir || "/", create: true },
    wrap: (argv) => argv,
  };
}

const SETUP_DONE_FILE = "/.bosn-image-setup";

/** Used when there is no pack: runs `image_setup` in the sandbox itself, once for each container. */
export async function setUpInPlace(
  api: EngineApi,
  containerId: string,
  { stack, base, proxies }: PackSpec,
  watcher: Watcher,
  stop: AbortSignal,
): Promise<void> {
  const script = async (line: string): Promise<boolean> =>
    (await runToEnd(api, containerId, { argv: scriptArgv(line), user: "0" })).exitCode === 0;
  if (await script(`test -e ${SETUP_DONE_FILE}`)) return;
  await upload(api, containerId, stack);
  await runSteps(rootContext(api, containerId, base, proxies), "image_setup", stack.imageSetup, watcher, stop);
  await script(`: >${SETUP_DONE_FILE}`);
}

export interface Committed {
  readonly key: string;
  readonly image: ImageDetails;
}

/**
 * Commits a container to a new image under the lease. `base` is the image that the container runs, whose user and
 * directory the new one keeps.
 */
export async function commitImage(
  lease: Lease,
  containerId: string,
  { user, workdir }: ImageDetails,
  purpose: "pack" | "snapshot",
  generation: string,
): Promise<Committed> {
  const { objects } = lease.store.engine;
  const { key, object } = await lease.obtain<ImageDetails>({
    resource: newResource(purpose, committedTag(purpose), generation, { scope: "spec" }),
    find: (tag) => objects.image(tag),
    create: (tag, labels) => objects.commit(containerId, { tag, labels, user, workdir }),
  });
  if (!object) throw new Error(`${key} was not committed`);
  return { key, image: object };
}

/** Undefined if it has gone from the engine. */
export async function claimImage(lease: Lease, resource: Resource): Promise<ImageDetails | undefined> {
  return (await lease.obtain({ resource, find: (tag) => lease.store.engine.objects.image(tag) })).object;
}
