import { suggest } from "../../base/nearest.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import { scopeName } from "../../store/scope/scope_name.ts";
import { listPacks } from "../../daemon/views/sandboxes.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { table } from "../output.ts";
import { sandboxFields, sandboxLine } from "../screens/sandboxes.ts";
import { openReader } from "../views.ts";

const ACTIONS = new Map([["save", save], ["ls", list], ["use", use], ["rm", remove]]);

export function main(call: Call): Promise<number> {
  const [word = "", name = "", ...extra] = call.positionals;
  const action = ACTIONS.get(word);
  if (!action) {
    throw usageError(
      word ? `pack has no action "${word}".` : "pack needs an action.",
      call.verb,
      suggest(word, ACTIONS.keys()),
    );
  }
  if (extra.length > 0 || (action === list) !== (name === "")) {
    throw usageError(`pack ${word} takes ${action === list ? "no" : "one"} name.`, call.verb);
  }
  if (action !== list && !/^\w[\w.-]{0,62}$/.test(name)) {
    throw usageError(
      `A pack cannot be named "${name}".`,
      call.verb,
      "Use at most 63 letters, digits, dots, hyphens and underscores.",
    );
  }
  return action(call, name);
}

async function save(call: Call, name: string): Promise<number> {
  const saved = await askDaemon(call, { verb: "pack-save", ...call.target, name });
  return call.report(
    saved,
    () =>
      `${
        saved.replaced ? "Replaced" : "Saved"
      } the pack ${name}: the sandbox's files, without its volumes, mounts or processes.`,
  );
}

async function use(call: Call, pack: string): Promise<number> {
  const summary = await askDaemon(call, { verb: "up", ...call.target, rebuild: false, pack });
  return call.report(
    { ...sandboxFields(summary), pack },
    () => `${sandboxLine(summary)}, from the pack ${pack}. \`bosn up --rebuild\` goes back to the stack's own image.`,
  );
}

async function remove(call: Call, name: string): Promise<number> {
  const { usedBy } = await askDaemon(call, { verb: "pack-rm", caller: call.caller, name });
  const remains = usedBy.length > 0
    ? ` Its image stays for as long as it is used by ${usedBy.map(scopeName).join(", ")}.`
    : "";
  return call.report({ name, used_by: usedBy }, () => `Removed the pack ${name}.${remains}`);
}

async function list(call: Call): Promise<number> {
  using reader = await openReader(call);
  const packs = (await listPacks(reader)).map(({ createdAt, usedBy, ...pack }) => ({
    ...pack,
    created_at: createdAt && createdAt / 1000,
    used_by: usedBy,
  }));
  const rows = packs.map(({ name, bytes, created_at, used_by }) => [
    name,
    formatBytes(bytes),
    created_at === null ? "" : `${formatDuration(Date.now() - created_at * 1000)} ago`,
    used_by.map(scopeName).join(", "),
  ]);
  return call.report(
    { packs },
    () => packs.length > 0 ? table([["NAME", "SIZE", "SAVED", "USED BY"], ...rows]) : "No named packs.",
  );
}
