// Fills a new worktree's volume from the main checkout's.
import { BosnError, hasCode, messageOf } from "../base/errors.ts";
import { formatBytes } from "../base/units.ts";
import type { Disk } from "../disk/disk.ts";
import { volumeSizes } from "../disk/file_sizes.ts";
import type { Container, Volume } from "../engine/objects.ts";
import { copyTree, exportTree, importTree } from "../engine/volume_copy.ts";
import { resourceKey } from "../model/resource.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import { spaceLimits } from "../policy/policy.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { withHolder } from "../resources/helpers.ts";
import type { Lease } from "../resources/lease.ts";
import { copyVolume } from "./volume_copies.ts";

export interface SeedDeps {
  readonly paths: StatePaths;
  readonly disk: Pick<Disk, "isLocal" | "space">;
  readonly policy: () => Policy;
  readonly pause: (containers: readonly string[]) => Promise<AsyncDisposable>;
}

function failed(source: string, cause: string): BosnError {
  return new BosnError(
    "seed.failed",
    `Cannot copy the main checkout's volume ${source}: ${cause}.`,
    "Try again, or take it out of `seed` to start empty.",
  );
}

/**
 * The caller holds the lock of `target`, which is new and has a row. Until the copy is whole that row says that it is being
 * removed, so after a failure or a crash nobody is given it.
 */
export async function seedVolume(deps: SeedDeps, lease: Lease, source: Volume, target: Volume): Promise<void> {
  const { registry: { resources }, engine: { objects }, locks, pause } = lease.store;
  const key = resourceKey("volume", target.id);
  resources.setState(key, "removing");
  // Otherwise the first to finish would resume the writers under the second.
  using _alone = await locks.acquire("seeding");
  lease.reserve([resourceKey("volume", source.id)]);
  await requireRoom(deps, lease, source.id);
  const users = async (): Promise<Container[]> =>
    (await objects.containers()).filter(({ volumes }) => volumes.includes(source.id));
  const before = await users();
  const writers = before.filter(({ state }) => state === "running");

  // A command for one of them would resume it, so that waits.
  using held = new DisposableStack();
  for (const one of writers.flatMap(({ id, names }) => [id, ...names])) {
    held.use(await locks.acquire(resourceKey("container", one)));
  }
  await using _paused = await deps.pause(writers.map(({ id }) => id));
  const requireStill = async (): Promise<void> => {
    const runner = (await users()).find(({ state }) => state === "running");
    if (runner) throw failed(source.id, `${runner.names[0]} could not be kept paused`);
  };
  await requireStill();
  await pause("seeding");
  await copy(deps, lease, source, target, before).catch((error) => {
    throw hasCode(error, "engine.timeout", "engine.unreachable") ? error : failed(source.id, messageOf(error));
  });
  await requireStill();
  resources.setState(key, "live");
}

async function requireRoom(
  { disk, policy }: SeedDeps,
  { store: { engine, clock } }: Lease,
  name: string,
): Promise<void> {
  const [sizes, space] = await Promise.all([
    volumeSizes({ engine, clock, isLocal: await disk.isLocal() }, [name]),
    disk.space("now"),
  ]);
  if (!space) return;
  const { freeBytes, totalBytes } = space.engine;
  const [needed, room] = [sizes.get(name) ?? 0, freeBytes - spaceLimits(policy(), totalBytes).reserve];
  if (needed <= room) return;
  throw new BosnError(
    "seed.no_space",
    `A copy of ${name} needs ${formatBytes(needed)}, and the engine's disk can spare ${
      formatBytes(Math.max(0, room))
    }.`,
    "Make room with `bosn gc --apply` or `bosn clean`, or take it out of `seed` to start empty.",
  );
}

/** `cp` in a container is about twice as fast as a stream through this process, but needs an image that has it. */
async function copy(
  { paths }: SeedDeps,
  lease: Lease,
  source: Volume,
  target: Volume,
  users: readonly Container[],
): Promise<void> {
  const { store, store: { registry, engine: { api, objects, info } } } = lease;
  const [latest] = registry.resources.all().filter(({ kind }) => kind === "image")
    .sort((a, b) => b.lastUsedAt - a.lastUsedAt);
  const image = await objects.image(users[0]?.imageId ?? latest?.engineId ?? "none");
  if (image && await copyVolume(paths, lease, image, source.id, target.id).then(() => true, () => false)) return;
  if (!info.copiesVolumesExactly) return await exportTree(api, source.id, (tar) => importTree(api, target.id, tar));
  await withHolder(
    store,
    source,
    (from) => withHolder(store, target, (to) => copyTree(api, from, { ...to, path: "/" })),
  );
}
