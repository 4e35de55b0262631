import { attempt, hasCode } from "../../base/errors.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import { deleteEntry, type Entry, findEntries, listDamaged, listEntries } from "../../store/trash/entries.ts";
import { trashView } from "../../daemon/views/trash.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { trashNameOf } from "../../daemon/views/names_here.ts";
import { fitted, fittedTable, shortPath } from "../output.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { openReader } from "../views.ts";

const NAME_WIDTH = 22;

export async function main(call: Call): Promise<number> {
  const [action = "ls", ...names] = call.positionals;
  if (!["ls", "rm", "empty"].includes(action) || (action === "rm") !== (names.length > 0)) {
    throw usageError(`trash takes nothing, \`rm NAME\` or \`empty\`, not "${call.positionals.join(" ")}".`, call.verb);
  }
  if (action === "ls") return await list(call);
  using reader = await openReader(call);
  const { trash } = call.paths;
  const damaged = listDamaged(trash).map((entry) => ({ ...entry, name: entry.id, layout: undefined }));
  const going = action === "empty"
    ? [...listEntries(trash), ...damaged]
    : [...new Set(names)].flatMap<Entry | typeof damaged[number]>((name) =>
      damaged.find(({ id }) => id === name) ??
        findEntries(trash, trashNameOf(call, attempt(() => reader.registry), name))
    );
  const ids = going.map(({ id }) => id);
  try {
    if (ids.length > 0) await askDaemon(call, { verb: "trash-rm", caller: call.caller, ids });
  } catch (error) {
    // Archives are plain files, so a disk that is too full for the daemon or the engine can still be freed of them.
    if (!hasCode(error, "state.unwritable", "engine.unreachable", "daemon.start_failed")) throw error;
    const files = going.filter(({ layout }) => layout !== "vault");
    for (const { id } of files) await deleteEntry(trash, id, () => Promise.resolve(true));
    if (files.length < going.length) throw error;
  }
  return call.report(
    { removed: going.map(({ id, name, bytes }) => ({ id, name, bytes })), freed_bytes: totalBytes(going) },
    () => `Removed ${plural(going.length, "object")} for good, ${formatBytes(totalBytes(going))}.`,
  );
}

async function list(call: Call): Promise<number> {
  using reader = await openReader(call);
  const { archives, bytes, ceiling = null } = await trashView(call.paths, reader.policy().values);
  const listed = archives.map(({ label: _, removedAt, expiresAt, isExact, isPacked, ...rest }) => ({
    ...rest,
    exact: isExact,
    packed: isPacked,
    removed_at: removedAt / 1000,
    expires_at: expiresAt / 1000,
  }));
  const rows = archives.map(({ id, kind, label, from, removedAt, bytes, isExact }) => [
    fitted(label, NAME_WIDTH) + (isExact ? "" : "*"),
    kind,
    id,
    formatBytes(bytes),
    formatDuration(Math.max(0, Date.now() - removedAt)),
    shortPath(from, homeDirectory(call.host)),
  ]);
  return call.report({ archives: listed, bytes, ceiling }, () =>
    rows.length === 0 ? "The trash is empty." : [
      fittedTable([["NAME", "KIND", "ID", "SIZE", "AGO", "FROM"], ...rows], 5, [3, 4]),
      `${formatBytes(bytes)} of ${formatBytes(ceiling)}. \`${restoreCommand(call, ["NAME"])}\` brings one back.`,
      ...archives.some(({ isExact }) => !isExact)
        ? ["* Not exact: its archive has no extended attributes, ACLs or holes."]
        : [],
    ].join("\n"));
}
