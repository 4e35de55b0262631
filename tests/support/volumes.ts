// Reads and writes the files of volumes from the host, past the engine and past bosn.

import { existsSync } from "node:fs";
import { namesIn } from "../../src/base/platform/files.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import type { PrivateEngine } from "../../tools/engine/private_engine.ts";
import { run } from "../../tools/engine/run.ts";
import type { Project } from "./project.ts";

export const NO_FLOOR = "free_space_floor = 0\nfree_space_reserve = 0\n";

/** Runs a shell line in the volume's directory. The volume is created if it is missing. */
export async function inVolume(engine: PrivateEngine, volume: string, line: string) {
  await engine.docker(["volume", "create", volume]);
  return (await run("sh", ["-ec", line], { cwd: `${engine.dataRoot}/volumes/${volume}/_data` })).stdout.trim();
}

/** Owners, modes, links, a pipe, an extended attribute, an ACL, and a file that is 150 MB of hole. */
export const ODD_FILES = `
echo a >f; ln f hard; ln -s f soft; mkfifo pipe; mkdir d; truncate -s 150M sparse; echo end >>sparse
chown 7:8 . f; chmod 4751 f; chmod 710 .; setfattr -n user.note -v kept f; setfacl -m u:9:rx d`;
export const DESCRIBE_FILES = `
find . -printf '%p %y %U:%G %m %n %T@ %l\\n' | sort; cat f; getfattr -d f; getfacl -n d; du -m sparse`;

export function installAttributeTools() {
  return installPackages(() =>
    existsSync("/usr/bin/setfattr") && existsSync("/usr/bin/setfacl") ? [] : ["attr", "acl"]
  );
}

export async function trashEntries(project: Project) {
  return (await project.json(["trash"], { cwd: ".." })).archives;
}

/** Rewrites the descriptions of all entries. */
export function editEntries(project: Project, change: (description) => object) {
  for (const id of namesIn(`${project.state}/trash`)) {
    const file = `${project.state}/trash/${id}/volume.json`;
    const description = JSON.parse(Deno.readTextFileSync(file));
    Deno.writeTextFileSync(file, JSON.stringify({ ...description, ...change(description) }));
  }
}

export function packTrash(project: Project) {
  return project.ok(["clean", "--apply"]);
}

/** Leaves the engine with only an image that a workspace built. In a virtual machine, no volume can then be moved. */
export async function keepOnlyBuiltImage(engine: PrivateEngine) {
  const { stdout } = await engine.docker(["create", engine.baseImage, "true"]);
  await engine.docker(["commit", stdout.trim(), "own:1"]);
  await engine.docker(["rm", stdout.trim()]);
  await engine.docker(["rmi", engine.baseImage]);
  await engine.docker(["tag", "own:1", engine.baseImage]);
}
