import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { judgeShims } from "../shims/finding.ts";
import { inspectShims, installShims, removeShims } from "../shims/shims.ts";

export function main(call: Call): Promise<number> {
  const [action = "status", ...extra] = call.positionals;
  if (!["install", "remove", "status"].includes(action) || extra.length > 0) {
    throw usageError(`shims takes install, remove or status, not "${call.positionals.join(" ")}".`, call.verb);
  }
  if (action === "install") installShims(call);
  const removed = action === "remove" ? removeShims(call) : undefined;
  const found = inspectShims(call);
  const { detail, commands = [] } = judgeShims(call.host, found);
  return Promise.resolve(call.report({ ...found, removed }, () =>
    [
      ...removed?.map((path) => `removed ${path}`) ?? [],
      `shims: ${detail}`,
      ...commands.map((command) => `  ${command}`),
    ].join("\n")));
}
