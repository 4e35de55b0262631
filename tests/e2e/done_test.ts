// What `done` takes, spares and says, and how a pin begins and ends.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { composeProject, loseDatabase, manifestWith, PINNED, READ, SQUEEZE } from "../support/database.ts";
import { collectUntil, door } from "../support/door.ts";
import { dockerOnly, sharedEngine } from "../support/engine.ts";
import { Project, waitFor } from "../support/project.ts";

const UNPINNED = manifestWith('volumes.db = { scope = "stack", destination = "/data" }');
const WRITE_ROW = "echo row >>/data/rows";

async function pinnedVolume(project: Project) {
  return (await project.owned("volume")).find((name) => name.endsWith("-db"))!;
}

Deno.test("a pin that vanishes from the manifest has its grace, and is then kept data", async () => {
  await using project = await Project.create(PINNED);
  await project.sh(WRITE_ROW);
  const volume = await pinnedVolume(project);
  const reason = async () => (await project.json([":why", volume])).reason;

  project.write({ "bosn.toml": "not [a manifest" });
  await project.ok(SQUEEZE);
  await project.age(400 * DAY);
  assert.deepEqual([await reason(), (await project.json([":why", volume])).pinned_until], ["pinned", null]);

  project.write(manifestWith(""));
  await project.sh("true");
  await project.age(10 * DAY);
  await project.ok(SQUEEZE);
  assert.match(await project.ok(["status"]), /volume db: [^]*kept\s+data\s+in\s+20\s+days/);
  assert.deepEqual((await project.json(["done"])).pinned, [volume]);
  project.write(PINNED);
  assert.equal(await project.sh(READ[2]), "row");

  project.write(UNPINNED);
  await project.sh("true");
  await project.age(29 * DAY);
  assert.deepEqual((await project.json(["done"])).pinned, [volume]);
  await project.age(2 * DAY);
  await project.ok(SQUEEZE);
  assert.equal(await reason(), "kept-data");
  await project.ok(["done", "--keep-data"]);
  assert.match(await project.ok(["done", "--data"]), new RegExp(`DATA: volume ${volume}\\n`));
  assert.deepEqual(await project.owned("volume"), []);
});

const LATE_PINS = [
  ["before done", UNPINNED, PINNED, ["done"]],
  ["before pressure", UNPINNED, PINNED, SQUEEZE],
  ["with a typing mistake", UNPINNED, manifestWith('volumes.db = { scope = "stack", pinned = True }'), ["done"]],
  [
    "on a volume that had no scope",
    manifestWith('volumes.db.destination = "/data"'),
    manifestWith('volumes.db = { destination = "/data", pinned = true }'),
    ["done"],
  ],
] as const;

for (const [name, before, after, call] of LATE_PINS) {
  Deno.test(`a pin counts from the moment that it is in the manifest, ${name}`, async () => {
    await using project = await Project.create(before);
    await project.sh(WRITE_ROW);
    project.write(after);
    await project.ok([...call]);
    project.write(PINNED);
    assert.equal(await project.sh(READ[2]), "row");
  });
}

Deno.test("a pin that was added late outlasts the database, on a branch without the pin", async () => {
  const [, before, after, call] = LATE_PINS[3];
  await using project = await Project.create(before);
  await project.sh(WRITE_ROW);
  project.write(after);
  await project.ok([...call]);
  project.write(PINNED);
  await project.sh("true");
  project.write(manifestWith(""));
  await loseDatabase(project);
  await project.ok(SQUEEZE);
  project.write(PINNED);
  assert.equal(await project.sh(READ[2]), "row");
});

Deno.test("a command that finds its pinned volume gone says so, once", async () => {
  await using project = await Project.create(PINNED);
  const warning = async () => (await project.bosn(["run", "--", "true"])).stderr;
  assert.doesNotMatch(await warning(), /pinned volume/);
  const volume = await pinnedVolume(project);
  await project.ok(SQUEEZE);
  await door(project, `volume rm ${volume}`);
  assert.match(
    await warning(),
    new RegExp(`pinned volume ${volume} was removed .* ago by a Docker client in ${project.workspace}`),
  );
  assert.equal(await warning(), "");

  await project.ok(SQUEEZE);
  await project.docker("volume", "rm", ...await project.owned("volume"));
  await project.ok(["gc", "--apply"]);
  assert.match(await warning(), /was removed, and not by bosn, so it starts empty/);
  await project.ok(["done", "--pinned"]);
  assert.doesNotMatch(await warning(), /pinned volume/);
});

Deno.test("a service with a long grace period gets one stop signal, however long it takes", async () => {
  await using project = await Project.create({});

  project.policy("engine_timeout = 5");
  const name = `${project.family}-slow`;
  const flushing = "trap 'echo signal >>/out/signals' TERM; while [ ! -e /out/flushed ]; do sleep 0.2; done";
  const flags = ["--name", name, "--stop-timeout=300", "--network=none", "-v", `${project.workspace}:/out`];
  await door(project, ["run", "-d", ...flags, "$BASE", "sh", "-c", flushing]);
  assert.match(await project.ok(["done", "--data"]), /goes at a later pass/);
  await project.killDaemon();
  await project.ok(["gc", "--apply"]);
  project.write({ flushed: "" });
  await collectUntil(project, "it to go", async () => !await project.exists("container", name));
  assert.equal(Deno.readTextFileSync(project.path("signals")), "signal\n");
  await project.ok(["trash", "empty"]);
  await project.ok(["gc", "--apply"]);
});

Deno.test("done shows what would go, and can keep the data", async () => {
  await using project = await Project.create(manifestWith('volumes.cache.scope = "stack"'));
  const data = `${project.family}-data`;
  await project.sh("head -c 3000000 /dev/zero >/bosn/cache/file");
  await door(project, ["run", "--rm", "-v", `${data}:/d`, "$BASE", "sh", "-c", "head -c 5000000 /dev/zero >/d/file"]);
  const before = await project.everything();

  const shown = await project.ok(["done", "--data", "--dry-run"]);
  assert.match(shown, new RegExp(`Would remove 3 objects.*\\n.*\\n +4.8 MiB +finished +DATA: volume ${data}\\n`));
  assert.match(shown, /2.9 MiB +finished +volume cache/);
  const { dry_run, collection: { removals } } = await project.json(["done", "--dry-run", "--keep-data"]);
  assert.deepEqual([dry_run, removals.map((one) => one.data)], [true, [false, false]]);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  assert.deepEqual(await project.everything(), before);

  assert.match(await project.ok(["done", "--keep-data"]), new RegExp(`Data stays: ${data}`));
  await project.ok(SQUEEZE);
  assert.deepEqual(await project.everything(), { containers: [], volumes: [data], images: [] });
  assert.match(await project.ok(["done", "--data"]), new RegExp(`DATA: volume ${data}\\n`));
  assert.equal((await project.json(["done"])).known, false);
  await project.fails("parse.invalid", ["done", "--keep-data", "--pinned"]);
});

Deno.test(
  dockerOnly("Compose is not tested there", "done stops each service in its own way, side by side", async () => {
    // Each of the two ends well only if the other is asked to stop meanwhile. One then outlasts Docker's usual 10 s.
    const service = (me: string, other: string, signal: string, seconds: number) => ({
      image: "$BASE",
      network_mode: "none",
      volumes: [".:/out"],
      stop_signal: `SIG${signal}`,
      stop_grace_period: "60s",
      command: [
        "sh",
        "-c",
        `trap 'touch /out/${me}; until [ -e /out/${other} ]; do sleep 0.1; done; sleep ${seconds}; touch /out/${me}-flushed; exit' ${signal}; sleep 600 & wait`,
      ],
    });
    const services = {
      a: service("a", "b", "TERM", 11),
      b: service("b", "a", "USR1", 0),
      hasty: { ...service("hasty", "hasty", "TERM", 3), stop_grace_period: "0s" },
    };
    await using project = await composeProject(await sharedEngine(), { "compose.yaml": JSON.stringify({ services }) });
    await door(project, `compose -p ${project.family} up -d`);
    await project.ok(["done", "--data"]);
    const flushed = [...Deno.readDirSync(project.workspace)].map(({ name }) => name).filter((name) =>
      name.endsWith("-flushed")
    );
    assert.deepEqual([flushed.sort(), await project.owned("container")], [["a-flushed", "b-flushed"], []]);
  }),
);

for (const name of ["from the manifest", "through the door"]) {
  Deno.test(`a half-removed volume ${name} is given to nobody`, async () => {
    await using project = await Project.create(UNPINNED);
    project.policy('door_data = "cache"\nfree_space_floor = 0\nfree_space_reserve = 0');
    const loose = `${project.family}-loose`;
    const viaDoor = ["docker", "run", "--rm", "-v", `${loose}:/data`, project.engine.baseImage, "sh", "-c"];
    const isDeclared = name === "from the manifest";
    const run = isDeclared ? ["run", "--", "sh", "-c"] : viaDoor;
    await project.ok([...run, WRITE_ROW]);
    const volume = isDeclared ? await pinnedVolume(project) : loose;
    await project.ok(["gc", "--apply", "--container-remove=0.001"]);
    const pause = project.pauseAt("condemned");
    const gc = project.spawn(["gc", "--apply", "--warm-volume-ttl=0.001"]);
    await pause.reached();
    await project.killDaemon();
    await gc.end();
    pause.release();
    await project.docker("create", "--name", project.family, "-v", `${volume}:/v`, project.engine.baseImage, "true");

    const refused = await project.bosn([...run, READ[2]]);
    await project.docker("rm", project.family);
    assert.deepEqual([refused.code === 0, refused.stdout], [false, ""]);
    assert.match(refused.stderr, /\[volume.half_removed\]/);
    assert.equal(await project.ok([...run, READ[2]]), "empty\n");
    await project.ok(["done"]);
  });
}

Deno.test("a stack keeps its volumes while it builds, and one that leaves the manifest gives up its image", async () => {
  const stack = '[stack.app]\ndockerfile = "Dockerfile"\nvolumes.db = { scope = "stack", destination = "/data" }';
  await using project = await Project.create({ "bosn.toml": stack, "Dockerfile": "FROM $BASE\nENV VERSION=1\n" });
  await project.sh(WRITE_ROW);
  project.append("Dockerfile", "ENV VERSION=2\n");
  const pause = project.pauseAt("built");
  const command = project.spawn(["run", "--", ...READ]);
  await pause.reached();
  await project.ok(SQUEEZE);
  pause.release();
  assert.equal((await command.end()).stdout, "row\n");

  const expire = async () => {
    await project.age(2 * DAY);
    await project.ok(["gc", "--apply"]);
    return (await project.owned("image")).length;
  };
  await waitFor("the old image to go", async () => (await project.owned("image")).length === 1);
  project.write({ "bosn.toml": "not [a manifest" });
  assert.equal(await expire(), 1);
  project.write(manifestWith(""));
  assert.equal(await expire(), 0);
});
