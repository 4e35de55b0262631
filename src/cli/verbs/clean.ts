import { SECOND, systemClock } from "../../base/clock.ts";
import { hasCode } from "../../base/errors.ts";
import { oneLine, plural, shellWord } from "../../base/text.ts";
import { formatBytes, parseSeconds, totalBytes } from "../../base/units.ts";
import { isStillServed } from "../../engine/image_transfer.ts";
import { Database } from "../../store/registry/database.ts";
import { migrate } from "../../store/registry/migrations.ts";
import { Registry } from "../../store/registry/registry.ts";
import { engineLookups } from "../../store/engine_lookups.ts";
import { ResourceStore, type StoreParts } from "../../store/store.ts";
import { FILE_ARCHIVER } from "../../store/trash/archiver.ts";
import { HelperAccess } from "../../store/volumes/access.ts";
import { lookAtWorkspaces } from "../../store/workspace_files.ts";
import { applyClean, type Cleaned, type CleanReport, type CleanSource, planOnly } from "../../cleanup/scan/clean.ts";
import { BUILD_CACHE, type CleanRequest } from "../../cleanup/scan/clean_plan.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { abridged, table, warn } from "../output.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";
import { openReader } from "../views.ts";

const ROWS_SHOWN = 30;
const USUAL_REASONS = ["dangling", "unused", "anonymous", "old"];

export async function main(call: Call): Promise<number> {
  const apply = call.has("apply");
  const request = {
    orphans: call.has("orphans"),
    names: [...call.positionals],
    idleSince: idleSinceOf(call),
    noTrash: call.has("no-trash"),
  };
  const report = apply
    ? await askDaemon(call, { verb: "clean", caller: call.caller, ...request })
      .catch((error) => hasCode(error, "state.unwritable") ? withoutState(call, request) : Promise.reject(error))
    : await withSource(call, (source) => planOnly(source, request));
  const { removed, skipped, disposals } = report;
  return call.report(
    { dry_run: !apply, removed, skipped, trash: disposalFields(disposals), freed_bytes: totalBytes(removed) },
    () => cleanText(call, report, apply, request.noTrash),
  );
}

function idleSinceOf(call: Call): number | undefined {
  const text = call.value("older-than");
  if (text === undefined) return undefined;
  // A bare 7 would be seconds, where its writer meant days.
  const seconds = /[a-z]/i.test(text) ? parseSeconds(text) : undefined;
  if (seconds === undefined) {
    throw usageError(`--older-than needs a time with its unit, such as 7d, not "${text}".`, call.verb);
  }
  if (call.positionals.some((name) => name !== BUILD_CACHE)) {
    throw usageError("--older-than chooses by age, so it cannot go with names.", call.verb);
  }
  return Date.now() - seconds * SECOND;
}

async function withSource<T>(call: Call, work: (source: CleanSource) => Promise<T>): Promise<T> {
  using reader = await openReader(call);
  const { registry } = reader;
  const progress = (text: string): void => void (Deno.stderr.isTerminal() && warn(text));
  const engine = await reader.engine();
  return await work({
    registry,
    engine,
    isStillServed: (image) => isStillServed(engine.api, call.host, image),
    files: lookAtWorkspaces(),
    host: call.host,
    cwd: call.cwd,
    policy: reader.policy().values,
    progress,
  });
}

/** The disk is too full for a daemon. What needs no entry in the trash can go without one. */
function withoutState(call: Call, request: CleanRequest & { noTrash: boolean }): Promise<CleanReport> {
  return withSource(call, async (source) => {
    using database = new Database(":memory:", false);
    migrate(database, 0);
    const parts: StoreParts = {
      paths: call.paths,
      volumes: (store) => new HelperAccess(store, call.host, () => Promise.resolve(false)),
      space: () => Promise.resolve(undefined),
      restartIfKilled: () => ({ [Symbol.dispose]() {} }),
      archiver: FILE_ARCHIVER,
      policy: () => source.policy,
      lookAtWorkspaces,
      lookups: (store) => engineLookups(store, call.host, () => Promise.resolve(false)),
    };
    const store = new ResourceStore(
      source.registry ?? new Registry(database, ""),
      source.engine,
      systemClock,
      () => Promise.resolve(),
      parts,
    );
    return await applyClean(store, source, request);
  });
}

function rowsOf(removed: readonly Cleaned[]): string[][] {
  const groups = Map.groupBy(
    removed,
    ({ kind, reason, name }) =>
      kind === "build-cache"
        ? "build cache"
        : reason === "named"
        ? name
        : USUAL_REASONS.includes(reason)
        ? `${reason} ${kind}s`
        : reason,
  );
  return [...groups].sort(([, a], [, b]) => totalBytes(b) - totalBytes(a)).map(([name, members]) => {
    return [name, formatBytes(totalBytes(members)), kindsOf(members)];
  });
}

function kindsOf(objects: readonly Cleaned[]): string {
  return [...Map.groupBy(objects, ({ kind }) => kind)]
    .map(([kind, all]) => kind === "build-cache" ? all[0]?.name : plural(all.length, kind)).join(", ");
}

function cleanText(
  call: Call,
  { removed, skipped, disposals, coolsBuilds }: CleanReport,
  applied: boolean,
  noTrash: boolean,
): string {
  const data = removed.filter((one) => one.data);
  const again = [
    "bosn",
    "clean",
    ...call.has("orphans") ? ["--orphans"] : [],
    ...call.values("older-than").slice(-1).flatMap((age) => ["--older-than", age]),
    ...call.positionals,
    ...noTrash ? ["--no-trash"] : [],
  ];
  const fate = noTrash ? "would go for good" : "would go to the trash";
  return [
    removed.length === 0
      ? "Nothing to remove."
      : `${applied ? "Removed" : "Would remove"} ${formatBytes(totalBytes(removed))}:`,
    ...removed.length > 0 ? abridged(table(rowsOf(removed)).split("\n"), ROWS_SHOWN) : [],
    ...abridged(skipped.map(({ name, reason }) => oneLine(`Skipped ${name}: ${reason}.`)), ROWS_SHOWN, ""),
    ...coolsBuilds ? ["On this engine, removing any build cache makes each project's next build start cold."] : [],
    ...!applied && data.length > 0 ? [`Of that, ${kindsOf(data)} (${formatBytes(totalBytes(data))}) ${fate}.`] : [],
    ...disposalLines(call, disposals),
    ...!applied && removed.length > 0
      ? [`This was a dry run. To do it: ${again.map(shellWord).join(" ")} --apply`]
      : [],
  ].join("\n");
}
