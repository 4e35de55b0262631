// Removes what would keep an adopted volume from being used: our stand-in for it, and idle sandboxes.
import { SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import type { Container } from "../engine/objects.ts";
import { isOwnedBy } from "../model/labels.ts";
import { pinnedVolume } from "../model/names.ts";
import { isLeased } from "../registry/adoption.ts";
import { resourceKey } from "../registry/resources.ts";
import { useObstacle } from "./decisions.ts";
import type { Adopter } from "./parts.ts";

const SELF_REMOVAL_POLL_MS = SECOND / 10;
const SELF_REMOVAL_POLLS = 300;

/** While a volume of ours has this name, commands prefer it to the one under the usual name. */
export async function removeSuffixedStandIn(adopter: Adopter, volume: string): Promise<void> {
  const { registry, locks } = adopter.store;
  const name = `${volume}-${registry.id.slice(0, 8)}`;
  await removeStandIn(adopter, name, () => locks.acquire(resourceKey("volume", name)));
}

/** Without `lock`, the caller holds the stand-in's. */
export async function removeStandIn(adopter: Adopter, name: string, lock?: () => Promise<Disposable>): Promise<void> {
  const { engine: { objects }, store: { registry, clock }, note } = adopter;
  const key = resourceKey("volume", name);
  const { volumes, containers } = await objects.list();
  const ours = volumes.filter((volume) => isOwnedBy(registry.id, volume)).map(({ id }) => id);
  const exists = ours.includes(name);
  const users = exists ? containers.filter((container) => container.volumes.includes(name)) : [];
  const used = useObstacle(name, users.filter((container) => !isOwnedBy(registry.id, container)));
  if (used) throw new BosnError(used.code, `The stand-in ${used.message}`, used.next);
  const pins = [...ours, ...registry.resources.all().map((resource) => resource.name)];
  if (exists && pins.some((pin) => pinnedVolume(pin) === name)) {
    throw new BosnError(
      "adopt.in_use",
      `The stand-in ${name} would be replaced, but it is pinned.`,
      "If its content can go, run `bosn done --pinned` in its workspace, then try again.",
    );
  }
  await assertIdle(adopter, users);

  using _lock = await lock?.();
  if (isLeased(registry, key)) throw busy(name);
  // The row goes first, so that a command that arrives now waits for the adopted volume.
  registry.resources.forget(key);
  if (!exists) return;
  await removeIdleContainers(adopter, users);
  if (await objects.removeVolume(name) === "in-use") throw busy(name);
  registry.resources.forget(key);
  registry.history.record({ at: clock.now(), kind: "removed", subject: name, detail: "replaced by an adopted volume" });
  note(`removed the stand-in ${name}`);
}

export async function assertIdle({ engine, store }: Adopter, containers: readonly Container[]): Promise<void> {
  for (const { id, names: [name = id], state } of containers) {
    const working = state !== "stopped" && await engine.objects.hasOthersExec(id);
    if (working || isLeased(store.registry, resourceKey("container", name))) throw busy(name);
  }
}

/** For sandboxes, which hold nothing that their next command does not make again. */
export async function removeIdleContainers(adopter: Adopter, containers: readonly Container[]): Promise<void> {
  const { engine: { objects }, store: { registry, locks, clock }, note } = adopter;
  for (const container of containers) {
    const { id, names: [name = id] } = container;
    const key = resourceKey("container", name);
    using _lock = await locks.acquire(key);
    await assertIdle(adopter, [container]);
    await objects.stop(id);
    // One that removes itself when stopped is refused until it has gone.
    for (let poll = 0; await objects.removeContainer(id) === "in-use"; poll++) {
      if (poll === SELF_REMOVAL_POLLS) throw busy(name);
      await clock.sleep(SELF_REMOVAL_POLL_MS);
    }
    registry.resources.forget(key);
    note(`removed the idle container ${name}`);
  }
}

function busy(name: string): BosnError {
  return new BosnError("adopt.in_use", `A command is using ${name}.`, "Try again when it has ended.");
}
