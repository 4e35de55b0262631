// The use cases that save or remove a pack, and fork a sandbox.
import { allFinished } from "../../base/abort.ts";
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { namedPackTag } from "../../model/names.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { ResourceStore } from "../../store/store.ts";
import { copyVolumes, INEXACT_COPY_NOTE, type VolumeCopy } from "../../store/volumes/copy.ts";
import { namedPack, takeSnapshot } from "../../sandbox/packs/snapshots.ts";
import { prepareImage } from "../../sandbox/prepare.ts";
import { type Target, withFreePorts } from "../../sandbox/target.ts";
import { keyOf } from "../../store/scope/scope.ts";
import type { Needs, Sender } from "./app.ts";
import { bringUp } from "./lifecycle.ts";
import { openRequest, type SandboxNeeds, targetOf } from "./open_request.ts";

export async function savePack(
  app: SandboxNeeds & Needs<"collectSoon">,
  request: RequestOf<"pack-save">,
  sender: Sender,
): Promise<Results["pack-save"]> {
  const { caller, name } = request;
  const target = await targetOf(app, request);
  await using opened = await openRequest(app, sender, caller, target);
  const { objects } = opened.runtime.store.engine;
  await opened.runtime.sandbox.packs.builds.requireFreeSpace();
  await using snapshot = await takeSnapshot(opened.requester.lease, target);
  const tag = namedPackTag(app.registry.id, name);
  const replaced = await objects.image(tag) !== undefined;
  await objects.tagImage(snapshot.image.id, tag);
  app.collectSoon();
  return { name, image: snapshot.image.id, replaced };
}

/** Removes a named pack. Only the name goes here. The image is collected once no scope starts from it. */
export async function removePack(
  app: Needs<"registry" | "policy" | "link">,
  { caller, name }: RequestOf<"pack-rm">,
): Promise<Results["pack-rm"]> {
  const { registry, policy } = app;
  const { store, pass } = await app.link.forCaller(caller.host);
  const { key, engineId } = await namedPack(store, name);
  const image = engineId === null ? undefined : await store.engine.objects.image(engineId);
  if (image) await store.remover.removeAsSeen(image, { by: "consent" }, { tag: namedPackTag(registry.id, name) });
  await pass({ policy: policy.current(), apply: true });
  return {
    name,
    usedBy: registry.sandboxes.all().filter(({ snapshot }) => snapshot === key).map((record) => record.key),
  };
}

export async function fork(app: SandboxNeeds, request: RequestOf<"fork">, sender: Sender): Promise<Results["fork"]> {
  const { caller, count } = request;
  const parent = await targetOf(app, request);
  // These leases keep each copy until its fork is up. One that never gets there is an orphan, and is collected.
  await using leases = new AsyncDisposableStack();
  const { runtime: { sandbox }, requester } = leases.use(await openRequest(app, sender, caller, parent));
  const { builds } = sandbox.packs;
  const { store } = requester.lease;
  await builds.requireFreeSpace();
  const children: Target[] = [];
  {
    await using snapshot = await takeSnapshot(requester.lease, parent);
    while (children.length < count) {
      const identity = {
        key: keyOf(parent.record.key, randomHex(8)),
        parent: parent.record.key,
        snapshot: snapshot.key,
      };
      const record = app.registry.sandboxes.update({
        ...parent.record,
        ...identity,
        servingIn: undefined,
        served: undefined,
        done: true,
      });
      const child = withFreePorts({ ...parent, record, degraded: undefined });
      const own = leases.use(await openRequest(app, sender, caller, child)).requester;
      const { converged: { volumes } } = await prepareImage(sandbox, own, child);
      const copies: VolumeCopy[] = [];
      for (const volume of parent.stack.volumes.filter(({ scope }) => scope !== "machine")) {
        const names = [
          snapshot.volumeOf(volume),
          volumes.find(({ destination }) => destination === volume.destination)?.name,
        ];
        const [from, to] = await Promise.all(
          names.map((name) => name === undefined ? undefined : store.engine.objects.volume(name)),
        );
        if (from && to) copies.push({ from, to });
      }
      await builds.requireFreeSpace();
      if (copies.length > 0) await copyForFork(store, copies, sender);
      children.push(child);
    }
  }
  return await allFinished(children.map((child) => bringUp(app, sender, caller, child)));
}

async function copyForFork(store: ResourceStore, copies: readonly VolumeCopy[], sender: Sender): Promise<void> {
  const { isExact } = await copyVolumes(store, copies).catch((error) => {
    if (hasCode(error, "engine.timeout", "engine.unreachable")) throw error;
    throw new BosnError(
      "fork.failed",
      `Cannot copy the sandbox's volumes: ${messageOf(error)}`,
      "Check the free space with `bosn status`, and fork again.",
    );
  });
  if (!isExact) sender.show({ type: "note", text: INEXACT_COPY_NOTE });
}
