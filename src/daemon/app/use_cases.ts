// Maps each request to its use case.
import { load } from "../../base/platform/load.ts";
import type { Results } from "../protocol/replies.ts";
import type { Request, RequestOf } from "../protocol/requests.ts";
import type { Needs, Sender } from "./app.ts";

export type UseCaseVerb = Exclude<Request["verb"], "stop" | "retire">;
type UseCase<V extends UseCaseVerb> = (
  app: Needs,
  request: RequestOf<V>,
  sender: Sender,
) => Results[V] | Promise<Results[V]>;

/** Each is loaded when it is first asked for, since code that a daemon never runs would still take its memory. */
const USE_CASES: { readonly [V in UseCaseVerb]: () => Promise<UseCase<V>> } = {
  "run": async () => (await load<typeof import("./run.ts")>("daemon/app/run.ts")).run,
  "ensure": async () => (await load<typeof import("./run.ts")>("daemon/app/run.ts")).ensure,
  "up": async () => (await load<typeof import("./lifecycle.ts")>("daemon/app/lifecycle.ts")).up,
  "down": async () => (await load<typeof import("./lifecycle.ts")>("daemon/app/lifecycle.ts")).down,
  "down-all": async () => (await load<typeof import("./down_all.ts")>("daemon/app/down_all.ts")).stopWorktrees,
  "volume-folders": async () => (await load<typeof import("./clean.ts")>("daemon/app/clean.ts")).listVolumeFolder,
  "logs": async () => (await load<typeof import("./lifecycle.ts")>("daemon/app/lifecycle.ts")).logs,
  "fork": async () => (await load<typeof import("./packs.ts")>("daemon/app/packs.ts")).fork,
  "done": async () => (await load<typeof import("./done.ts")>("daemon/app/done.ts")).done,
  "gc": async () => (await load<typeof import("./gc.ts")>("daemon/app/gc.ts")).gc,
  "adopt": async () => (await load<typeof import("./adopt.ts")>("daemon/app/adopt.ts")).adopt,
  "restore": async () => (await load<typeof import("./restore.ts")>("daemon/app/restore.ts")).restore,
  "trash-rm": async () => (await load<typeof import("./restore.ts")>("daemon/app/restore.ts")).removeEntries,
  "snapshot-save": async () => (await load<typeof import("./snapshots.ts")>("daemon/app/snapshots.ts")).save,
  "snapshot-restore": async () => (await load<typeof import("./snapshots.ts")>("daemon/app/snapshots.ts")).restoreOne,
  "snapshot-rm": async () => (await load<typeof import("./snapshots.ts")>("daemon/app/snapshots.ts")).remove,
  "reset": async () => (await load<typeof import("./reset.ts")>("daemon/app/reset.ts")).reset,
  "reset-in-project": async () =>
    (await load<typeof import("./reset_project.ts")>("daemon/app/reset_project.ts")).resetInProject,
  "clean": async () => (await load<typeof import("./clean.ts")>("daemon/app/clean.ts")).clean,
  "attach": async () => (await load<typeof import("./jobs.ts")>("daemon/app/jobs.ts")).attach,
  "cancel": async () => (await load<typeof import("./jobs.ts")>("daemon/app/jobs.ts")).cancel,
  "jobs": async () => (await load<typeof import("./jobs.ts")>("daemon/app/jobs.ts")).listJobs,
  "pack-save": async () => (await load<typeof import("./packs.ts")>("daemon/app/packs.ts")).savePack,
  "pack-rm": async () => (await load<typeof import("./packs.ts")>("daemon/app/packs.ts")).removePack,
  "door": async () => (await load<typeof import("./door.ts")>("daemon/app/door.ts")).openDoor,
  "door-hold": async () => (await load<typeof import("./door.ts")>("daemon/app/door.ts")).holdDoor,
  "door-done": async () => (await load<typeof import("./door.ts")>("daemon/app/door.ts")).endWrap,
  "door-report": async () => (await load<typeof import("./door.ts")>("daemon/app/door.ts")).reportOfDoor,
};

export async function handle<V extends UseCaseVerb>(verb: V, ...args: Parameters<UseCase<V>>): Promise<Results[V]> {
  const useCase: UseCase<V> = await USE_CASES[verb]();
  return await useCase(...args);
}
