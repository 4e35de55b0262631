import { BosnError, messageOf } from "../../base/errors.ts";
import { shortName } from "../../model/names.ts";
import { hasOwnData } from "../../store/trash/archiver.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { applyClean } from "../../cleanup/scan/clean.ts";
import type { Needs, Sender } from "./app.ts";

export async function clean(
  app: Needs<"link" | "policy" | "collectSoon">,
  request: RequestOf<"clean">,
  sender: Sender,
): Promise<Results["clean"]> {
  const { host, cwd, overrides } = request.caller;
  const policy = app.policy.forRequest(overrides);
  const { store, store: { engine, registry }, collector, disk, upkeep, lookAtWorkspaces } = await app.link.forCaller(
    host,
  );
  await collector.reconcile();
  await disk.releaseImages();
  const progress = (text: string): void => sender.show({ type: "note", text });
  const source = {
    engine,
    registry,
    files: lookAtWorkspaces(),
    host,
    cwd,
    policy,
    progress,
    isStillServed: store.lookups.isStillServed,
  };
  const report = await applyClean(store, source, request);
  for (const text of await upkeep.packAll(policy, progress)) sender.show({ type: "warning", text });
  // What was ours leaves markers and build cache behind.
  if (!registry.resources.isEmpty()) app.collectSoon();
  return report;
}

/** For `scan -i`. Few users may read the engine's files, so this goes through the shell that copies volumes. */
export async function listVolumeFolder(
  app: Needs<"link">,
  { caller, volume: name, path }: RequestOf<"volume-folders">,
): Promise<Results["volume-folders"]> {
  const { store } = await app.link.forCaller(caller.host);
  const volume = await store.engine.objects.volume(name);
  await using files = volume && hasOwnData(volume) ? await store.volumes.openForCopies([volume]) : undefined;
  const unreadable = (cause: string): BosnError =>
    new BosnError("volume.unknown", `The folders of ${shortName(name)} cannot be read: ${cause}.`, "Scan again.");
  if (!files) {
    throw unreadable(!volume ? "it has gone" : hasOwnData(volume) ? "no image has a shell" : "they are outside Docker");
  }
  const directory = path.length > 0 ? path.join("/") : undefined;
  return await files.sizesIn({ volume: name, directory }).catch((error) =>
    Promise.reject(unreadable(messageOf(error)))
  );
}
