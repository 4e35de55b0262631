import { SECOND } from "../../base/clock.ts";
import { shellWord } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { snapshotViews } from "../../daemon/views/snapshots.ts";
import { usageError } from "../arguments.ts";
import { headCommit } from "../auto_snapshot.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { fitted, fittedTable, shortPath, warn, wrapped } from "../output.ts";
import { disposalFields, restoreCommand, undoLines } from "../screens/disposals.ts";
import { openReader } from "../views.ts";

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_./-]{0,99}$/u;

const NAME_WIDTH = 20;
const BRANCH_WIDTH = 10;

export async function main(call: Call): Promise<number> {
  const [action = "ls", ...names] = call.positionals;
  const [name] = names;
  if (action === "ls" && names.length === 0) return await list(call);
  if (action === "save" && names.length <= 1) return await save(call, name);
  if (action === "restore" && names.length <= 1) return await restore(call, name);
  if (action === "rm" && names.length > 0) return await remove(call, names);
  throw usageError("snapshot takes `save [NAME]`, `ls`, `restore [NAME]` or `rm NAME...`.", call.verb);
}

async function save(call: Call, name: string | undefined): Promise<number> {
  if (name !== undefined && !NAME.test(name)) {
    throw usageError(
      `"${name}" cannot name a snapshot: use up to 100 letters, digits, dots, slashes and hyphens.`,
      call.verb,
    );
  }
  const commit = await headCommit(call.cwd);
  const saved = await askDaemon(call, { verb: "snapshot-save", caller: call.caller, name, isAutomatic: false, commit });
  if (!saved) throw new Error("the daemon took no snapshot");
  const { pausedMs, notes, ...fields } = saved;
  notes.forEach((note) => warn(note));
  const pause = pausedMs > 0 ? ` The services were paused for ${formatDuration(pausedMs)}.` : "";
  return call.report(
    { ...fields, paused_seconds: pausedMs / SECOND },
    () =>
      [
        ...wrapped(
          `Saved ${saved.name}: ${saved.volumes.map(({ role }) => role).join(", ")} (${
            formatBytes(saved.bytes)
          }).${pause}`,
        ),
        `To go back to it: bosn snapshot restore ${shellWord(saved.name)}`,
      ].join("\n"),
  );
}

async function list(call: Call): Promise<number> {
  using reader = await openReader(call);
  const snapshots = snapshotViews(reader, call.has("all"));
  const rows = snapshots.map(({ name, id, checkout, branch, commit, takenAt, bytes }) => [
    fitted(name, NAME_WIDTH),
    id,
    shortPath(checkout, homeDirectory(call.host)),
    fitted(branch ?? "-", BRANCH_WIDTH),
    commit?.slice(0, 7) ?? "-",
    formatDuration(Math.max(SECOND, Date.now() - takenAt)),
    formatBytes(bytes),
  ]);
  return call.report(
    {
      snapshots: snapshots.map(({ takenAt, isAutomatic, ...rest }) => ({
        ...rest,
        taken_at: takenAt / SECOND,
        automatic: isAutomatic,
      })),
    },
    () =>
      rows.length === 0
        ? "There is no snapshot. `bosn snapshot save` takes one."
        : fittedTable([["NAME", "ID", "CHECKOUT", "BRANCH", "COMMIT", "AGE", "SIZE"], ...rows], 2),
  );
}

async function restore(call: Call, name: string | undefined): Promise<number> {
  const { disposals, notes, takenAt, ...fields } = await askDaemon(call, {
    verb: "snapshot-restore",
    caller: call.caller,
    name,
  });
  notes.forEach((note) => warn(note));
  const age = formatDuration(Math.max(SECOND, Date.now() - takenAt));
  return call.report(
    { ...fields, taken_at: takenAt / SECOND, trash: disposalFields(disposals) },
    () =>
      [
        ...wrapped(
          `Restored ${fields.name}, taken ${age} ago in ${shortPath(fields.checkout, homeDirectory(call.host))}.`,
        ),
        ...undoLines(
          call,
          "The data from before is in the trash.",
          fields.volumes.map((name) => ({ kind: "volume", name })),
          ["--replace"],
        ),
      ].join("\n"),
  );
}

async function remove(call: Call, names: string[]): Promise<number> {
  const removed = await askDaemon(call, { verb: "snapshot-rm", caller: call.caller, names });
  return call.report(
    { removed },
    () =>
      `Moved ${removed.map(({ name }) => name).join(", ")} to the trash. To undo: ${
        restoreCommand(call, removed.map(({ id }) => id))
      }`,
  );
}
