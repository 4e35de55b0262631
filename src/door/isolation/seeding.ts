// Fills a worktree's new Compose volume from the main checkout's, if the manifest lists it under `seed`.
import { composeSettings } from "../../compose/checkouts.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Volume } from "../../engine/objects.ts";
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { REMOVED_BY_USER } from "../../store/registry/history.ts";
import type { Lease } from "../../store/lease.ts";
import type { ResourceStore } from "../../store/store.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import type { DoorRequest } from "../request.ts";
import { isAlias } from "./own_names.ts";

/** The main checkout's volume from which a worktree's volume is filled. Undefined unless the manifest lists it. */
export async function seedSourceOf(
  { registry, engine: { objects } }: ResourceStore,
  policy: Policy,
  worktree: { readonly token: string } | undefined,
  target: Volume,
  original?: string,
): Promise<Volume | undefined> {
  const { id: name, labels: { [COMPOSE_PROJECT]: project = "", [COMPOSE_VOLUME]: key = "" } } = target;
  const pair = worktree && registry.isolation.project(worktree.token, project);
  if (!pair) return undefined;
  const moves = registry.isolation.namesOf(pair.worktree).filter((move) => move.kind === "volume" && !isAlias(move));
  const written = original ?? moves.find(({ moved }) => moved === name)?.original ?? name;
  const { seed } = composeSettings(pair.directory, policy);
  // With options it may be a host directory, and the very one that the main checkout has.
  if (![key, written].some((one) => seed.includes(one)) || !isPlain(target)) return undefined;
  const source = await objects.volume(written === name ? `${pair.mainProject}_${key}` : written);
  return source?.id === name ? undefined : source;
}

/** Fills a volume that Compose has just made in a worktree, if the manifest lists it. `original` is its name in the file. */
export async function seedIfListed(request: DoorRequest, lease: Lease, name: string, original: string): Promise<void> {
  const { store, store: { registry, engine: { objects }, locks }, worktree, policy, seeder } = request;
  const target = worktree && await objects.volume(name);
  const project = target?.labels[COMPOSE_PROJECT] ?? "";
  const pair = worktree && registry.isolation.project(worktree.token, project);
  const source = target && await seedSourceOf(store, policy, worktree, target, original);
  if (!worktree || !target || !pair || !source) return;
  const { seed } = composeSettings(pair.directory, policy);
  // After `down -v` the user wants an empty one. One that bosn evicted or reset is filled again.
  const wasSeeded = registry.isolation.hasCopied(worktree.token, name);
  if (wasSeeded && registry.history.lastOf(name)?.kind === REMOVED_BY_USER) return;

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
