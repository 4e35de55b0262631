import { isDoorClass } from "../model/labels.ts";
import { resourceKey, UNLABELLED } from "../registry/resources.ts";
import { subjectOf } from "../resources/keeping.ts";
import { halfRemovedVolume } from "../resources/store.ts";
import type { Books, DoorRequest } from "./request.ts";

/** A volume whose removal was cut short may lack files, so it is removed for good before a client can get it. */
export async function discardIfHalfRemoved(
  { store: { registry, locks }, collector }: DoorRequest,
  name: string,
): Promise<void> {
  const key = resourceKey("volume", name);
  // A removal that is under way, or that another request has just taken up, ends first.
  for (let outcome = "used"; outcome === "used";) {
    (await locks.acquire(key))[Symbol.dispose]();
    const row = registry.resources.get(key);
    if (row?.state !== "removing") return;
    outcome = registry.resources.isUntouched(row) ? await collector.finishRemoval(row) : "in-use";
    if (outcome === "in-use") throw halfRemovedVolume(name);
  }
}

/** For a call that mounts a volume, or asks for one by name. */
export async function useVolume(request: DoorRequest, books: Books, name: string): Promise<void> {
  await discardIfHalfRemoved(request, name);
  await books.quietly(async () => {
    const row = await books.use("volume", name);
    if (row && isDoorClass(row.role) && row.generation !== UNLABELLED) await books.share([subjectOf(row)]);
  });
}
