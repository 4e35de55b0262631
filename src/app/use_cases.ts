import { BosnError } from "../base/errors.ts";
import { absolute } from "../platform/host.ts";
import type { Results } from "../protocol/replies.ts";
import type { Request, RequestOf } from "../protocol/requests.ts";
import { Reader } from "../views/reader.ts";
import { SERVED_VIEWS } from "../views/served.ts";
import { adopt } from "./adopt.ts";
import type { Needs, Sender } from "./app.ts";
import { clean } from "./clean.ts";
import { done } from "./done.ts";
import { endWrap, openDoor, watchDoor } from "./door.ts";
import { gc } from "./gc.ts";
import { attach, cancel } from "./jobs.ts";
import { down, logs, up } from "./lifecycle.ts";
import { reset } from "./reset.ts";
import { restore } from "./restore.ts";
import { ensure, run } from "./run.ts";
import { fork, removePack, savePack } from "./snapshots.ts";

export type UseCaseVerb = Exclude<Request["verb"], "stop" | "retire">;
type UseCase<V extends UseCaseVerb> = (
  app: Needs,
  request: RequestOf<V>,
  sender: Sender,
) => Results[V] | Promise<Results[V]>;

const USE_CASES: { readonly [V in UseCaseVerb]: UseCase<V> } = {
  run,
  ensure,
  up,
  down,
  logs,
  fork,
  done,
  gc,
  adopt,
  restore,
  reset,
  clean,
  attach,
  cancel,
  "pack-save": savePack,
  "pack-rm": removePack,
  "door": openDoor,
  "door-done": endWrap,
  "door-watch": watchDoor,
  "jobs": ({ jobs }) => jobs.all().map((job) => job.summary()),
  view,
};

export async function handle<V extends UseCaseVerb>(verb: V, ...args: Parameters<UseCase<V>>): Promise<Results[V]> {
  return await USE_CASES[verb](...args);
}

async function view(
  { paths, link, policy }: Needs<"paths" | "link" | "policy">,
  { name, caller, selector }: RequestOf<"view">,
): Promise<Results["view"]> {
  const { host, cwd, overrides } = caller;
  // Looking must not bind the registry to an engine, so an unknown one is left to the caller.
  const known = link.verifiedFor(host)?.store.engine;
  const unknown = (): BosnError =>
    new BosnError("daemon.unreachable", "The daemon does not know that engine.", "Run the command again.");
  const viewer = { paths, host, overrides, caller, selector, absolute: (path: string) => absolute(host, cwd, path) };
  using reader = new Reader(viewer, policy, () => known ? Promise.resolve(known) : Promise.reject(unknown()));
  return await SERVED_VIEWS[name](reader);
}
