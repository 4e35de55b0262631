import assert from "node:assert/strict";
import { namesIn } from "../../src/base/platform/files.ts";
import type { PrivateEngine } from "../../tools/engine/private_engine.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { composeProject, rowsIn, trashed } from "../support/database.ts";
import { testIf } from "../support/declare.ts";
import { allVolumes, collectUntil, door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import type { Project } from "../support/project.ts";
import { inVolume } from "../support/volumes.ts";

// The client, the daemon and the engine are each killed at each step of a move, a packing, a restore and a snapshot.
const crashingEngine = engineForThisFile({ settings: { "live-restore": true } });

const TWO_VOLUMES = `name: shop
services:
  db: { image: "$BASE", command: sleep 600, stop_signal: KILL, network_mode: none, volumes: [data:/data, log:/log] }
volumes: { data: , log: }`;
const VOLUMES = ["shop_data", "shop_log"];

async function writeBoth(engine: PrivateEngine, text: string) {
  for (const volume of VOLUMES) await inVolume(engine, volume, `echo ${text} >rows`);
}

/** Makes the user's rows readable as the user would, and checks that they were in exactly one place. */
async function expectRowsSomewhere(project: Project) {
  const isInPlace = await rowsIn(project, "precious") !== undefined;
  assert.deepEqual(await trashed(project), isInPlace ? [] : ["precious"]);
  if (!isInPlace) await project.ok(["restore", "precious"]);
  assert.equal(await rowsIn(project, "precious"), "row");
}

const writePrecious = (_: Project, engine: PrivateEngine) => inVolume(engine, "precious", "echo row >rows");
async function trashPrecious(project: Project, engine: PrivateEngine) {
  await writePrecious(project, engine);
  await door(project, "volume rm precious");
}

const WORK = [
  {
    name: "a move",
    points: ["moving", "archived", "trashed"],
    prepare: writePrecious,
    command: "docker volume rm precious",
    check: expectRowsSomewhere,
  },
  {
    name: "a packing",
    points: ["packing", "packed"],
    prepare: trashPrecious,
    command: "clean --apply",
    check: expectRowsSomewhere,
  },
  {
    name: "a restore",
    points: ["restoring", "restored"],
    prepare: trashPrecious,
    command: "restore precious",
    check: expectRowsSomewhere,
  },
  {
    name: "a snapshot",
    points: ["drafted", "copying", "copied"],
    async prepare(project, engine) {
      await door(project, "compose up -d");
      await writeBoth(engine, "saved");
    },
    command: "snapshot save",
    async check(project, engine) {
      if ((await project.json(["snapshot", "ls"])).snapshots.length === 0) return;
      await writeBoth(engine, "later");
      await project.ok(["snapshot", "restore"]);
      for (const volume of VOLUMES) assert.equal(await rowsIn(project, volume), "saved");
    },
  },
  {
    name: "a snapshot's restore",
    points: ["stopped", "replacing", "replaced"],
    async prepare(project, engine) {
      await door(project, "compose up -d");
      await writeBoth(engine, "saved");
      await project.ok(["snapshot", "save"]);
      await writeBoth(engine, "later");
    },
    command: "snapshot restore",
    async check(project) {
      const read = () => door(project, "compose exec -T db cat /data/rows /log/rows");
      if (await read() === "saved\nsaved") await project.ok(["restore", ...VOLUMES, "--replace"]);
      assert.equal(await read(), "later\nlater");
    },
  },
];

const VICTIMS = ["client", "daemon", "engine"];

for (const { name, points, prepare, command, check } of WORK) {
  for (const [pointIndex, point] of points.entries()) {
    for (const [victimIndex, victim] of VICTIMS.entries()) {
      // The default run has every point and every victim of each kind of work, but not every pair of the two.
      const isRepeat = (victimIndex + 1) % points.length !== pointIndex;
      const conditions = { notOnPodman: "Podman allows no move", isRepeat };
      testIf(conditions, `the ${victim} is killed during ${name}, at "${point}"`, async () => {
        const engine = await crashingEngine();
        await using project = await composeProject(engine, { "compose.yaml": TWO_VOLUMES });
        await prepare(project, engine);
        const pause = project.pauseAt(point);
        const running = project.spawn(command.split(" "));
        await pause.reached();
        if (victim === "client") running.kill("SIGKILL");
        else await (victim === "daemon" ? project.killDaemon() : engine.stop("SIGKILL"));
        pause.release();
        await running.end();
        await engine.start();

        // No bosn command runs until here: nothing may wait for one.
        await waitFor("the work to be settled", async () =>
          namesIn(`${project.state}/operations`).length === 0 &&
          await project.docker("ps", "-q", "--filter=status=paused") === "");
        await check(project, engine);
        await project.ok(["trash", "empty"]);
        const isTidy = async () => {
          const vaults = (await allVolumes(engine)).filter((volume) => volume.startsWith("bosn-vault-"));
          return vaults.length === (await project.json(["snapshot", "ls"])).snapshots.length;
        };
        await collectUntil(project, "no vault but the snapshots'", isTidy);
      });
    }
  }
}
