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
