import { suggest } from "../../base/nearest.ts";
import { inspectShims, installShims, removeShims } from "../integrations/shims/shims.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { judgeShims } from "../doctor/shims_finding.ts";
import { requireDoor } from "../door.ts";

const ACTIONS: readonly string[] = ["install", "remove", "status"];

export function main(call: Call): Promise<number> {
  const [action = "status", ...extra] = call.positionals;
  if (!ACTIONS.includes(action) || extra.length > 0) {
    const hint = ACTIONS.includes(action) ? undefined : suggest(action, ACTIONS);
    throw usageError(`shims takes install, remove or status, not "${call.positionals.join(" ")}".`, call.verb, hint);
  }
  requireDoor(call.host);
  if (action === "install") installShims(call);
  const removed = action === "remove" ? removeShims(call) : undefined;
  const found = inspectShims(call);
  const { detail, commands = [] } = judgeShims(found);
  return Promise.resolve(call.report({ ...found, removed }, () =>
    [
      ...removed?.map((path) => `removed ${path}`) ?? [],
      `shims: ${detail}`,
      ...commands.map((command) => `  ${command}`),
    ].join("\n")));
}
