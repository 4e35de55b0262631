// A Compose project and a manifest that stand for a user's database, and the calls that write and read its rows.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { randomHex } from "../../src/base/text.ts";
import { installPlugin } from "../../tools/engine/clients.ts";
import { door } from "./door.ts";
import { type DevEngine, ON_OLDEST } from "./engine.ts";
import { type CallOptions, Project } from "./project.ts";

/** It has no network, which would be most of its starting time. */
export function composeFile(name?: string) {
  return `${name ? `name: ${name}\n` : ""}services:
  db: { image: "$BASE", command: sleep 600, stop_signal: KILL, network_mode: none, volumes: [data:/data] }
volumes: { data: }
`;
}

export function manifestWith(volume: string) {
  return { "bosn.toml": `image = "$BASE"\n${volume}\n` };
}

export const PINNED = manifestWith('volumes.db = { scope = "stack", destination = "/data", pinned = true }');

/** Expires every clock, and evicts all that pressure may take. */
export const SQUEEZE = ["gc", "--apply", "--all", "--free=1TiB", "--warm-volume-ttl=0.001", "--container-remove=0.001"];

/** A month with nobody at the keyboard, and then a disk that wants every byte back. */
export async function neglect(project: Project) {
  await project.ok(["gc"], { cwd: ".." });
  await project.age(30 * DAY);
  for (const args of [["gc", "--apply"], SQUEEZE]) await project.ok(args, { cwd: ".." });
}

/** Runs the undo command that `output` names. */
export async function undo(project: Project, output: string, options?: CallOptions) {
  const command = /To undo: bosn (.*)/.exec(output)?.[1];
  assert.ok(command, `no undo command in:\n${output}`);
  return await project.ok(command.split(" "), options);
}

/** A file of a container that need not run, read past bosn. Undefined if the container or the file is gone. */
export async function fileIn({ engine, root }: Project, container: string, path: string) {
  const copy = `${root}/copied-${randomHex(4)}`;
  const { code } = await engine.docker(["cp", `${container}:${path}`, copy], { check: false });
  return code === 0 ? Deno.readTextFileSync(copy).trim() : undefined;
}

export async function trashed(project: Project): Promise<string[]> {
  return (await project.json(["trash"], { cwd: ".." })).archives.map(({ name }) => name).sort();
}

let created = 0;

/** Its folder has a name of its own, and so has its Compose project. */
export async function composeProject(engine: DevEngine, files: Record<string, string>) {
  const project = await Project.create(files, { engine, name: `app${++created}` });
  if (ON_OLDEST) await installPlugin("compose2", project.env.DOCKER_CONFIG);
  return project;
}

export const WRITE = ["sh", "-c", 'echo "$0" >>/data/rows'];
export const READ = ["sh", "-c", "cat /data/rows 2>/dev/null || echo empty"];

/** Brings the project up and adds a row. `flags` go before Compose's verb. */
export async function addRow(project: Project, row: string, options?: CallOptions, flags: string[] = []) {
  await door(project, ["compose", ...flags, "up", "-d"], options);
  await door(project, ["compose", ...flags, "exec", "-T", "db", ...WRITE, row], options);
}

/** As the user would see them. */
export async function rows(project: Project, options?: CallOptions, flags: string[] = []) {
  return await door(project, ["compose", ...flags, "run", "--rm", "-T", "db", ...READ], options);
}

/** Read past bosn, so that looking is no use. Undefined if the volume is gone. */
export async function rowsIn({ engine }: Project, volume: string) {
  const { code, stdout } = await engine.docker(["volume", "inspect", "--format={{.Mountpoint}}", volume], {
    check: false,
  });
  return code === 0 ? (await Deno.readTextFile(`${stdout.trim()}/rows`).catch(() => "empty")).trim() : undefined;
}

export async function loseDatabase(project: Project) {
  await project.ok(["__daemon", "--stop"], { cwd: ".." });
  Deno.removeSync(`${project.state}/bosn.sqlite3`);
}

export async function runningContainers(project: Project) {
  const filter = `--filter=label=com.zackees.bosn.registry=${project.registryId}`;
  return (await project.docker("ps", filter, "--format={{.Names}}")).split("\n").filter(Boolean).sort();
}
