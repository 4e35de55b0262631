import { allFinished } from "../base/abort.ts";
import { randomHex } from "../base/text.ts";
import type { Daemon } from "../daemon/daemon.ts";
import type { Session } from "../daemon/session.ts";
import { namedPackTag } from "../model/names.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { copyVolume } from "../sandbox/packs/fork_volumes.ts";
import { namedPack, takeSnapshot } from "../sandbox/packs/snapshots.ts";
import { prepareImage } from "../sandbox/prepare.ts";
import { type Target, withFreePorts } from "../sandbox/target.ts";
import { keyOf } from "../scope/scope.ts";
import { bringUp } from "./lifecycle.ts";
import { admit, targetOf } from "./open_request.ts";

export async function savePack(
  daemon: Daemon,
  session: Session,
  request: RequestOf<"pack-save">,
): Promise<Results["pack-save"]> {
  const { caller, name } = request;
  const target = await targetOf(daemon, request);
  await using admitted = await admit(daemon, session, caller, target);
  const { objects } = admitted.services.engine;
  await using snapshot = await takeSnapshot(admitted.services, admitted.requester.lease, target);
  const tag = namedPackTag(daemon.registry.id, name);
  const replaced = await objects.image(tag) !== undefined;
  await objects.tagImage(snapshot.image.id, tag);
  daemon.maintenance.request();
  return { name, image: snapshot.image.id, replaced };
}

/** Only the name goes here. The image is collected once no scope starts from it. */
export async function removePack(daemon: Daemon, { caller, name }: RequestOf<"pack-rm">): Promise<Results["pack-rm"]> {
  const { registry, policy } = daemon;
  const services = await daemon.link.forCaller(caller.host);
  const { key } = await namedPack(services, name);
  await services.engine.objects.removeImage(namedPackTag(registry.id, name));
  await daemon.pass(services, { policy: policy.current(), apply: true });
  return {
    name,
    usedBy: registry.sandboxes.all().filter(({ snapshot }) => snapshot === key).map((record) => record.key),
  };
}

export async function fork(daemon: Daemon, session: Session, request: RequestOf<"fork">): Promise<Results["fork"]> {
  const { caller, count } = request;
  const parent = await targetOf(daemon, request);
  // These leases keep each copy until its fork is up. One that never gets there is an orphan, and is collected.
  await using leases = new AsyncDisposableStack();
  const { services, requester } = leases.use(await admit(daemon, session, caller, parent));
  const children: Target[] = [];
  {
    await using snapshot = await takeSnapshot(services, requester.lease, parent);
    while (children.length < count) {
      const identity = {
        key: keyOf(parent.record.key, randomHex(8)),
        parent: parent.record.key,
        snapshot: snapshot.key,
      };
      const record = daemon.registry.sandboxes.update({
        ...parent.record,
        ...identity,
        servingIn: undefined,
        done: true,
      });
      const child = withFreePorts({ ...parent, record, degraded: undefined });
      const own = leases.use(await admit(daemon, session, caller, child)).requester;
      const { converged: { volumes } } = await prepareImage(services, own, child);
      for (const volume of parent.stack.volumes.filter(({ scope }) => scope !== "machine")) {
        const [from, to] = [
          snapshot.volumeOf(volume),
          volumes.find(({ destination }) => destination === volume.destination),
        ];
        await services.admit();
        if (from && to) await copyVolume(services, own.lease, snapshot.image, from, to.name);
      }
      children.push(child);
    }
  }
  return await allFinished(children.map((child) => bringUp(daemon, session, caller, child)));
}
