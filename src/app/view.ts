import { BosnError } from "../base/errors.ts";
import { absolute } from "../platform/host.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { Reader } from "../views/reader.ts";
import { SERVED_VIEWS } from "../views/served.ts";
import type { Needs } from "./app.ts";

export async function view(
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
