// Removes what would keep an adopted volume from being used: our stand-in for it, and idle sandboxes.
import { BosnError } from "../base/errors.ts";
import type { Container } from "../engine/objects.ts";
import { isOwnedBy } from "../model/labels.ts";
import { pinnedVolume, secondName } from "../model/names.ts";
import { resourceKey } from "../model/resource.ts";
import { useObstacle } from "./decisions.ts";
import type { Adopter } from "./relabel.ts";

/** Removes our volume with the suffixed name, since commands would prefer it to the adopted one. */
export async function removeSuffixedStandIn(adopter: Adopter, volume: string): Promise<void> {
  const { registry, locks } = adopter.store;
  const name = secondName(volume, registry.id);
  await removeStandIn(adopter, name, () => locks.acquire(resourceKey("volume", name)));
}

/** `lock` takes the stand-in's lock. Leave it out if the caller holds that already. */
export async function removeStandIn(adopter: Adopter, name: string, lock?: () => Promise<Disposable>): Promise<void> {
  const { store: { registry, clock, remover, engine: { objects } }, note } = adopter;
  const key = resourceKey("volume", name);
  const { volumes, containers } = await objects.list();
  const ours = volumes.filter((volume) => isOwnedBy(registry.id, volume));
  const standIn = ours.find(({ id }) => id === name);
  const users = standIn ? containers.filter((container) => container.volumes.includes(name)) : [];
  const used = useObstacle(name, users.filter((container) => !isOwnedBy(registry.id, container)));
  if (used) throw new BosnError(used.code, `The stand-in ${used.message}`, used.next);
  const pins = [...ours.map(({ id }) => id), ...registry.resources.all().map((resource) => resource.name)];
  if (standIn && pins.some((pin) => pinnedVolume(pin) === name)) {
    throw new BosnError(
      "adopt.in_use",
      `The stand-in ${name} would be replaced, but it is pinned.`,
      "If its content can go, run `bosn done --pinned` in its workspace, then try again.",
    );
  }
  await assertIdle(adopter, users);

  using _lock = await lock?.();
  if (registry.resources.isLeased(key)) throw busy(name);
  // The row goes first, so that a command that arrives now waits for the adopted volume.
  registry.resources.forget(key);
  if (!standIn) return;
  await removeIdleContainers(adopter, users);
  if (await remover.removeAsSeen(standIn, { by: "consent" }) !== "done") throw busy(name);
  registry.resources.forget(key);
  registry.history.record({ at: clock.now(), kind: "removed", subject: name, detail: "replaced by an adopted volume" });
  note(`removed the stand-in ${name}`);
}

export async function assertIdle(
  { store: { engine, registry } }: Adopter,
  containers: readonly Container[],
): Promise<void> {
  for (const { id, names: [name = id], state } of containers) {
    const working = state !== "stopped" && await engine.objects.hasOthersExec(id);
    if (working || registry.resources.isLeased(resourceKey("container", name))) throw busy(name);
  }
}

/** Only for sandboxes, which their next command makes again with nothing lost. */
export async function removeIdleContainers(adopter: Adopter, containers: readonly Container[]): Promise<void> {
  const { store: { registry, locks, remover }, note } = adopter;
  for (const container of containers) {
    const name = container.names[0] ?? container.id;
    const key = resourceKey("container", name);
    // The caller holds a volume's lock, so it must not wait for a container's.
    using lock = await locks.tryAcquire(key);
    if (!lock || await remover.removeAsSeen(container, { by: "consent" }) !== "done") throw busy(name);
    registry.resources.forget(key);
    note(`removed the idle container ${name}`);
  }
}

function busy(name: string): BosnError {
  return new BosnError("adopt.in_use", `A command is using ${name}.`, "Try again when it has ended.");
}
