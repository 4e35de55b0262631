// A lease and a removal meet, with the daemon held at each point where they can.
import assert from "node:assert/strict";
import { testsSharing } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { Project } from "../support/project.ts";

const ONE_VOLUME = { "bosn.toml": 'image = "$BASE"\nvolumes.cache = { scope = "stack", destination = "/cache" }\n' };
const EXPIRE_SANDBOX = ["--json", "gc", "--apply", "--container-remove=0.001"];
const EXPIRE_ALL = [...EXPIRE_SANDBOX, "--warm-volume-ttl=0.001"];
const LIST_AND_HOLD = ["run", "--", "sh", "-c", "echo found: $(ls /cache); cat"];

/** Leaves no pass under way, which would take a pause that is meant for the test's own. */
async function warmUp(project: Project) {
  await project.sh("touch /cache/mark");
  await project.ok(["gc"]);
}

const test = testsSharing(async (held) => {
  const project = held.use(await Project.create(ONE_VOLUME));
  return { project };
});

test("a command that arrives during a collection keeps what was only planned to go", async ({ project }) => {
  await warmUp(project);
  const before = await project.everything();
  const pause = project.pauseAt("planned");
  const gc = project.spawn(EXPIRE_ALL);
  await pause.reached();
  // It has ended by the time the plan is carried out, so only the record of its use can save them.
  await project.sh("true");
  pause.release();
  assert.deepEqual(JSON.parse((await gc.end()).stdout).removed, []);
  assert.deepEqual(await project.everything(), before);
});

for (const kind of ["container", "volume"] as const) {
  for (const point of ["condemned", "removed"] as const) {
    test(`a command that arrives during a collection waits for a ${kind} that is ${point}, and gets a new one`, async ({ project }) => {
      await warmUp(project);
      const [name] = await project.owned(kind);
      if (kind === "volume") await project.ok(EXPIRE_SANDBOX);
      else await project.sh("touch /tmp/old");
      const pause = project.pauseAt(point);
      const gc = project.spawn(kind === "volume" ? EXPIRE_ALL : EXPIRE_SANDBOX);
      await pause.reached();

      const arrival = project.pauseAt("hashed");
      const command = project.spawn(LIST_AND_HOLD);
      await arrival.reached();
      arrival.release();
      assert.equal(await project.exists(kind, name), point === "condemned");
      assert.equal(command.stdout, "");
      pause.release();

      const [, found] = await command.prints(/found:(.*)\n/);
      assert.equal(found.trim(), kind === "volume" ? "" : "mark");
      assert.deepEqual(JSON.parse((await gc.end()).stdout).removed, [name]);
      assert.equal(await project.sh("ls /tmp"), "");
      assert.equal((await command.end()).code, 0);
      assert.equal((await project.json(["why", name])).state, "kept");
    });
  }
}

for (const point of ["claimed", "converged"] as const) {
  Deno.test(`a collection that arrives while a command starts leaves what is ${point}`, async () => {
    await using project = await Project.create(ONE_VOLUME);
    await warmUp(project);
    const [volume] = await project.owned("volume");
    // No container then holds the volume, so the engine would not refuse to delete it.
    await project.ok(EXPIRE_SANDBOX);
    const pause = project.pauseAt(point);
    const command = project.spawn(LIST_AND_HOLD);
    await pause.reached();
    const before = await project.everything();
    await project.ok(["done"]);
    await project.ok([...EXPIRE_ALL, "--resource-ceiling=1", "--shared-cache-ceiling=1"]);
    assert.deepEqual(await project.everything(), before);
    assert.equal((await project.json(["why", volume])).reason, "leased");
    pause.release();
    const { code, stdout } = await command.end();
    assert.deepEqual({ code, stdout }, { code: 0, stdout: "found: mark\n" });
    await project.ok(["done"]);
    assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
  });
}

Deno.test("a Docker client that arrives during a collection keeps what it uses during a collection", async () => {
  await using project = await Project.create(ONE_VOLUME);
  await project.addWorktrees("tree");
  const [name, inTree] = [`${project.family}-db`, { cwd: "../tree" }];
  const options = `--network=none --volume=${name}:/db`;

  // The client keeps the container that it starts after the plan, and its volume.
  await door(project, `run --name=${name} ${options} $BASE touch /db/mark`, inTree);
  await project.ok(["gc"]);
  const pause = project.pauseAt("planned");
  const gc = project.spawn(EXPIRE_ALL);
  await pause.reached();
  // It has ended by the time the plan is carried out, so only the record of its use can save them.
  await door(project, `start --attach ${name}`, inTree);
  pause.release();
  assert.deepEqual(JSON.parse((await gc.end()).stdout).removed, []);

  // A worktree's volume stays if the main checkout mounts it after the worktree's `done`.
  {
    await project.docker("rm", name);
    const pause = project.pauseAt("planned");
    const done = project.spawn(["done"], inTree);
    await pause.reached();
    await door(project, `run --rm ${options} $BASE true`);
    pause.release();
    assert.equal((await done.end()).code, 0);
    await project.ok(EXPIRE_ALL);
    assert.equal(await door(project, `run --rm ${options} $BASE ls /db`), "mark");
  }
  await project.ok(["done", "--data"]);
  assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
});
