// Fills a worktree's new Compose volume from the main checkout's, if the manifest lists it under `seed`.
import { composeSettings } from "../../compose/checkouts.ts";
import type { Volume } from "../../engine/objects.ts";
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { REMOVED_BY_USER } from "../../store/registry/history.ts";
import type { Lease } from "../../store/lease.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import type { DoorRequest } from "../request.ts";

/** Fills a volume that Compose has just made in a worktree, if the manifest lists it. `original` is its name in the file. */
export async function seedIfListed(request: DoorRequest, lease: Lease, name: string, original: string): Promise<void> {
  const { store: { registry, engine: { objects }, locks }, worktree, policy, seeder } = request;
  const target = worktree && await objects.volume(name);
  const { [COMPOSE_PROJECT]: project = "", [COMPOSE_VOLUME]: key = "" } = target?.labels ?? {};
  const pair = worktree && registry.isolation.project(worktree.token, project);
  if (!worktree || !target || !pair) return;
  const { seed } = composeSettings(pair.directory, policy);
  // With options it may be a host directory, and the very one that the main checkout has.
  if (![key, original].some((one) => seed.includes(one)) || !isPlain(target)) return;
  // After `down -v` the user wants an empty one. One that bosn evicted is filled again.
  const wasSeeded = registry.isolation.hasCopied(worktree.token, name);
  if (wasSeeded && registry.history.lastOf(name)?.kind === REMOVED_BY_USER) return;
  const source = await objects.volume(original === name ? `${pair.mainProject}_${key}` : original);
  if (!source || source.id === name) return;

  const { volumes } = await objects.list();
  const ofProject = (one: string): Volume[] => volumes.filter(({ labels }) => labels[COMPOSE_PROJECT] === one);
  // Compose may create volumes side by side, so one that exists may still be waiting for its files.
  const containers = await objects.containers();
  const usedKeys = ofProject(project).filter(({ id }) =>
    containers.some((one) => one.volumes.includes(id)) || !isJustMade(request, id)
  ).map(({ labels }) => labels[COMPOSE_VOLUME]);
  const pending = ofProject(source.labels[COMPOSE_PROJECT] ?? pair.mainProject).filter((other) => {
    const otherKey = other.labels[COMPOSE_VOLUME];
    return seed.some((one) => one === otherKey || one === other.id) && isPlain(other) && !usedKeys.includes(otherKey);
  });
  try {
    using _lock = await locks.acquire(resourceKey("volume", name));
    if ((await objects.containers()).some(({ volumes }) => volumes.includes(name))) return;
    const note = await seeder.seed(lease, source, target, pending);
    if (note) request.log(`seeding ${name}: ${note}`);
  } catch (error) {
    await settleAbandoned(request.store).catch(() => {});
    throw error;
  }
  registry.isolation.rememberCopy(worktree.token, name);
}

function isPlain({ driver, options = {} }: Volume): boolean {
  return driver === "local" && Object.keys(options).length === 0;
}

/** Whether the call that creates the volume is still under way. */
function isJustMade({ store: { registry } }: DoorRequest, name: string): boolean {
  const key = resourceKey("volume", name);
  return !registry.resources.get(key) || registry.resources.isLeased(key);
}
