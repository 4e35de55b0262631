import { composeSettings } from "../../compose/checkouts.ts";
import type { Volume } from "../../engine/objects.ts";
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { REMOVED_BY_USER } from "../../registry/history.ts";
import type { Lease } from "../../resources/lease.ts";
import { seedVolume } from "../../sandbox/seed.ts";
import type { DoorRequest } from "../request.ts";
import { movesOf } from "./names.ts";

/** Fills a volume that Compose has just made in a worktree, if the manifest lists it. `original` is its name in the file. */
export async function seedIfListed(request: DoorRequest, lease: Lease, name: string, original: string): Promise<void> {
  const { store: { registry, engine: { objects }, locks, remover }, worktree, policy, seeding } = request;
  const target = worktree && await objects.volume(name);
  const { [COMPOSE_PROJECT]: project = "", [COMPOSE_VOLUME]: key = "" } = target?.labels ?? {};
  const pair = movesOf(request, "project").find((move) => move.project === project);
  if (!worktree || !target || !pair) return;
  const { seed } = composeSettings(pair.detail, policy);
  // With options it may be a host directory, and the very one that the main checkout has.
  if (![key, original].some((one) => seed.includes(one)) || !isPlain(target)) return;
  // After `down -v` the user wants an empty one. One that bosn evicted is filled again.
  const wasSeeded = movesOf(request, "copy").some((move) => move.original === name);
  if (wasSeeded && registry.history.lastOf(name)?.kind === REMOVED_BY_USER) return;
  const source = await objects.volume(original === name ? `${pair.moved}_${key}` : original);
  if (!source || source.id === name) return;

  using _lock = await locks.acquire(resourceKey("volume", name));
  if ((await objects.containers()).some(({ volumes }) => volumes.includes(name))) return;
  try {
    await seedVolume(seeding, lease, source, target);
  } catch (error) {
    if (await remover.removeAsSeen(target, { by: "incomplete" }) === "done") {
      registry.resources.forget(resourceKey("volume", name));
    }
    throw error;
  }
  registry.moves.remember({
    worktree: worktree.token,
    kind: "copy",
    original: name,
    project,
    moved: source.id,
    detail: "",
  });
}

function isPlain({ driver, options = {} }: Volume): boolean {
  return driver === "local" && Object.keys(options).length === 0;
}
