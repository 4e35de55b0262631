// A sandbox always gets its own volume: not a neighbouring mount's, and not another project's.
import assert from "node:assert/strict";
import { FORMAT_2, unpackRelease } from "../../tools/released.ts";
import { loseDatabase, neglect } from "../support/database.ts";
import { engineForThisFile } from "../support/engine.ts";
import { Project } from "../support/project.ts";

const ownEngine = engineForThisFile();

function devContainer(...mounts: string[]) {
  return { ".devcontainer/devcontainer.json": JSON.stringify({ image: "$BASE", mounts }) };
}

const PG = "type=volume,source=${localWorkspaceFolderBasename}-pg,target=/var/lib/postgresql/data";
const UPLOADS = "type=volume,source=uploads,target=/data";
const SHOW = "echo $(cat /var/lib/postgresql/data/rows) / $(ls /data)";

Deno.test("a dev container's volume is data whatever its folder is called, and its node_modules is a cache", async () => {
  const files = devContainer(PG, "type=volume,source=modules,target=/app/node_modules");
  await using project = await Project.create(files, { engine: await ownEngine(), name: "vendor-portal" });
  await project.sh("echo row >/var/lib/postgresql/data/rows; touch /app/node_modules/file");
  await project.ok(["done"]);
  await neglect(project);
  await loseDatabase(project);
  await neglect(project);
  assert.equal(await project.sh("cat /var/lib/postgresql/data/rows; ls /app/node_modules"), "row");
});

for (const maker of ["this release", "format 2"]) {
  Deno.test(`a dev container's volume that ${maker} made keeps its data when a mount is added above it`, async () => {
    await using project = await Project.create(devContainer(PG), { engine: await ownEngine() });
    const program = maker === "format 2" ? await unpackRelease(FORMAT_2) : undefined;
    await project.sh("echo row >/var/lib/postgresql/data/rows", { program });
    project.write(devContainer(UPLOADS, PG));
    assert.equal(await project.sh(SHOW), "row /");
    project.write(devContainer(PG, UPLOADS));
    Deno.renameSync(project.workspace, `${project.root}/renamed`);
    assert.equal(await project.sh(SHOW, { cwd: "../renamed" }), "row /");
    Deno.renameSync(`${project.root}/renamed`, project.workspace);
  });
}

Deno.test("bosn refuses to guess which of two mounts had a volume of format 2", async () => {
  await using project = await Project.create(devContainer(PG), { engine: await ownEngine() });
  const program = await unpackRelease(FORMAT_2);
  await project.sh("echo row >/var/lib/postgresql/data/rows", { program });
  await project.ok(["done"], { program });
  project.write(devContainer(UPLOADS, PG));
  const { message } = await project.fails("manifest.invalid", ["run", "true"]);
  project.write(devContainer(UPLOADS, PG.replace(/source=[^,]+/, `source=${/had (\S+)\.$/.exec(message)![1]}`)));
  assert.equal(await project.sh(SHOW), "row /");
});

const HOME_VOLUME = {
  "bosn.toml": 'image = "$BASE"\nvolumes.home = { scope = "machine", destination = "/home/dev" }\n',
};

for (const maker of ["this release", "format 2"]) {
  Deno.test(`a machine volume with no family that ${maker} made is shared by one repository's checkouts alone`, async () => {
    await using project = await Project.create(HOME_VOLUME, { engine: await ownEngine() });
    await project.addWorktrees("tree");
    project.write(HOME_VOLUME, "../unrelated");
    const program = maker === "format 2" ? await unpackRelease(FORMAT_2) : undefined;
    await project.sh("echo token >/home/dev/.npmrc", { program });
    assert.equal(await project.sh("ls -A /home/dev", { cwd: "../unrelated" }), "");
    assert.equal(await project.sh("ls -A /home/dev", { cwd: "../tree" }), ".npmrc");
  });
}
