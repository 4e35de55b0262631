import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import { deleteArchive, findArchives, listArchives } from "../../resources/trash/archives.ts";
import { trashView } from "../../views/trash.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { table } from "../output.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const [action = "ls", ...names] = call.positionals;
  if (!["ls", "rm", "empty"].includes(action) || (action === "rm") !== (names.length > 0)) {
    throw usageError(`trash takes nothing, \`rm NAME\` or \`empty\`, not "${call.positionals.join(" ")}".`, call.verb);
  }
  if (action === "ls") return await list(call);
  const { trash } = call.paths;
  const going = action === "rm"
    ? [...new Set(names)].flatMap((name) => findArchives(trash, name))
    : listArchives(trash);
  going.forEach(deleteArchive);
  return call.report(
    { removed: going.map(({ id, name, bytes }) => ({ id, name, bytes })), freed_bytes: totalBytes(going) },
    () => `Removed ${plural(going.length, "archive")} for good, ${formatBytes(totalBytes(going))}.`,
  );
}

async function list(call: Call): Promise<number> {
  using reader = await openReader(call);
  const { archives, bytes, ceiling = null } = await trashView(call.paths, reader.policy().values);
  const listed = archives.map(({ removedAt, expiresAt, ...rest }) => ({
    ...rest,
    removed_at: removedAt / 1000,
    expires_at: expiresAt / 1000,
  }));
  const rows = archives.map(({ id, kind, name, from, removedAt, bytes }) => [
    name,
    kind,
    id,
    formatBytes(bytes),
    `${formatDuration(Math.max(0, Date.now() - removedAt))} ago`,
    from,
  ]);
  return call.report({ archives: listed, bytes, ceiling }, () =>
    rows.length === 0 ? "The trash is empty." : [
      table([["NAME", "KIND", "ID", "SIZE", "REMOVED", "FROM"], ...rows]),
      `${formatBytes(bytes)} of ${formatBytes(ceiling)}. \`${restoreCommand(call, ["NAME"])}\` brings one back.`,
    ].join("\n"));
}
