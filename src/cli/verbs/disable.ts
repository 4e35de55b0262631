import { ignoring } from "../../base/errors.ts";
import { oneLine, plural, shellWord } from "../../base/text.ts";
import { formatBytes } from "../../base/units.ts";
import { VERSION } from "../../base/version.ts";
import { shortName } from "../../model/names.ts";
import { exists } from "../../base/platform/files.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { type Leftovers, readLeftovers } from "../../daemon/views/leftovers.ts";
import type { Call } from "../call.ts";
import { ask, dial } from "../client.ts";
import { findChanges, removeCreated, undo, writeChanges } from "../machine_setup.ts";
import { abridged, shortPath, table, wrapped } from "../output.ts";
import { openReader } from "../views.ts";

const NAMES_SHOWN = 10;

export async function main(call: Call): Promise<number> {
  const dryRun = call.has("dry-run");
  const changes = findChanges(call);
  const collects = exists(call.paths.database);
  // An open shell may start the daemon again, so the file is what keeps it from collecting.
  if (collects && !dryRun) Deno.writeTextFileSync(call.paths.disabled, "");
  for (const change of dryRun ? [] : changes.toReversed()) {
    await undo(call, change);
    writeChanges(call, changes.slice(0, changes.indexOf(change)));
  }
  if (!dryRun) changes.forEach(removeCreated);
  if (!dryRun) await retireDaemon(call);

  using reader = await openReader(call);
  const left = await readLeftovers(reader);
  const home = homeDirectory(call.host);
  const outcome = dryRun ? "would be undone" : "undone";
  const rows = [
    ...changes.map(({ name, files }) => [name, outcome, files.map((file) => shortPath(file, home)).join(", ")]),
    ...collects ? [["collection", dryRun ? "would stop" : "stopped", "`bosn enable` starts it again"]] : [],
  ];
  const fields = {
    dry_run: dryRun,
    parts: changes.map(({ name, files }) => ({ name, files })),
    left: { data: left.data, cache_bytes: left.cacheBytes, trash: left.trash.archives.map(({ name }) => name) },
    routed_projects: left.routed.map((project) => ({ ...project, command: recreateCommand(project) })),
    renamed_projects: left.renamed.map((project) => ({
      directory: project.directory,
      name: project.name,
      command: commandFor(project),
    })),
  };
  return call.report(
    fields,
    () =>
      rows.length > 0
        ? [table(rows), ...leftoverLines(left, home), ...routedLines(left, home)].join("\n")
        : "`bosn enable` has changed nothing, so there is nothing to undo.",
  );
}

/** A daemon that serves a shell or a stream goes on, and collects nothing. One of an earlier version would collect. */
async function retireDaemon(call: Call): Promise<void> {
  using connection = await dial(call.paths).catch(ignoring("daemon.unreachable"));
  if (!connection) return;
  await ask(connection, connection.version === VERSION ? { verb: "stop", onlyIfIdle: true } : { verb: "stop" })
    .catch(ignoring("daemon.lost"));
}

function recreateCommand(project: { name: string }): string {
  return `${commandFor(project)} up -d --force-recreate`;
}

function changeTo(directory: string, home: string): string {
  return `cd ${oneLine(shellWord(directory).startsWith("'") ? shellWord(directory) : shortPath(directory, home))}`;
}

function routedLines({ routed }: Leftovers, home: string): string[] {
  if (routed.length === 0) return [];
  return [
    "",
    ...wrapped(
      "These projects keep their ports until the machine restarts. To give one its ports from Docker itself, " +
        "stop the others that have the same ports, and recreate it:",
    ),
    ...routed.map((one) => `  ${changeTo(one.directory, home)} && ${recreateCommand(one)}   # ${one.ports.join(", ")}`),
  ];
}

function commandFor({ name }: { name: string }): string {
  return `docker compose -p ${shellWord(name)}`;
}

function leftoverLines({ data, cacheBytes, trash, renamed }: Leftovers, home: string): string[] {
  const dataRows = data.map(({ kind, name, bytes }) => [formatBytes(bytes), `${kind} ${shortName(name)}`]);
  return [
    ...data.length > 0
      ? ["", "Your data stays in Docker:", ...abridged(table(dataRows, "  ", [0]).split("\n"), NAMES_SHOWN)]
      : [],
    ...cacheBytes > 0
      ? ["", `${formatBytes(cacheBytes)} of caches stay. \`bosn gc --apply --free 1TiB\` removes them.`]
      : [],
    ...trash.snapshots.count > 0
      ? [
        "",
        ...wrapped(
          `Only bosn can restore its ${
            plural(trash.snapshots.count, "snapshot")
          }. \`bosn snapshot ls --all\` lists them.`,
        ),
      ]
      : [],
    ...trash.archives.length > 0
      ? [
        "",
        ...wrapped(
          `The trash has ${
            plural(trash.archives.length, "object")
          }, which only bosn can restore. \`bosn trash\` lists them.`,
        ),
      ]
      : [],
    ...renamed.length > 0 ? ["", "bosn renamed these projects. Plain `docker compose` would reach another one:"] : [],
    ...renamed.flatMap((project) => [
      `  ${changeTo(project.directory, home)} && ${commandFor(project)} ps`,
      ...project.volumes.map(({ inFile, inEngine }) =>
        `    first change the volume name ${inFile} to ${inEngine} in its file`
      ),
    ]),
  ];
}
