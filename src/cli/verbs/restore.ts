import { SECOND } from "../../base/clock.ts";
import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { Results } from "../../daemon/protocol/replies.ts";
import { shortName } from "../../model/names.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { warn, wrapped } from "../output.ts";
import { restoreCommand, undoLines } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const names = [...call.positionals];
  const as = call.value("as");
  if (names.length === 0) throw usageError("restore needs a NAME. `bosn trash` lists them.", call.verb);
  if (as !== undefined && names.length > 1) throw usageError("--as goes with one NAME.", call.verb);
  if (as !== undefined && !/^[a-zA-Z0-9][\w.-]{1,254}$/.test(as)) {
    throw usageError(`"${as}" cannot name a volume: use letters, digits, dots, hyphens and underscores.`, call.verb);
  }
  const { restored, notes } = await askDaemon(call, {
    verb: "restore",
    caller: call.caller,
    names,
    as,
    replace: call.has("replace"),
  });
  notes.forEach((note) => warn(note));
  const fields = restored.map((one) => ({
    ...one,
    others: one.others.map(({ id, bytes, removedAt }) => ({ id, bytes, removed_at: removedAt / SECOND })),
  }));
  return call.report({ restored: fields }, () => restored.flatMap((one) => linesFor(call, one)).join("\n"));
}

function linesFor(
  call: Call,
  { kind, name, replaced, differences, others }: Results["restore"]["restored"][number],
): string[] {
  const subject = kind === "snapshot" || (kind === "volume" && shortName(name) === name)
    ? name
    : `the ${kind} ${shortName(name)}`;
  return [
    ...wrapped(`Restored ${subject}${differences.length > 0 ? `, but ${differences.join(", and ")}` : ""}.`),
    ...replaced && kind !== "snapshot"
      ? undoLines(call, "The one that it replaced is in the trash.", [{ kind, name }], ["--replace"])
      : [],
    ...others.length > 0 ? [`The trash has ${plural(others.length, "older one")} of that name:`] : [],
    ...others.map(({ id, bytes, removedAt }) =>
      `  ${formatBytes(bytes)}, removed ${formatDuration(Math.max(SECOND, Date.now() - removedAt))} ago: ${
        restoreCommand(call, [id, "--replace"])
      }`
    ),
  ];
}
