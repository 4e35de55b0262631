// The disk guard at the door, on small disks of its own: local, and as in a virtual machine.
import assert from "node:assert/strict";
import { statfsSync } from "node:fs";
import { HOUR } from "../../src/base/clock.ts";
import { testsSharing } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { startQuickEngine } from "../support/engine.ts";
import { Project, waitFor } from "../support/project.ts";

const MB = 1e6;
const limits = (reserveMb: number) =>
  `free_space_floor = "${
    reserveMb + 40
  }MB"\nfree_space_reserve = "${reserveMb}MB"\nmin_free_gb = 0\ndoor_data = "cache"`;
const steadily = (path: string) =>
  `i=0; while dd if=/dev/zero of=${path}$((i += 1)) bs=1000000 count=8 2>/dev/null; do sleep 0.05; done; echo No space left >&2`;

Deno.test("a database that writes near the reserve is paused, and goes on when there is room", async () => {
  await using engine = await startQuickEngine({ diskBytes: 400 * MB });
  await using project = await Project.create({}, { engine });
  project.policy('free_space_floor = 0\nfree_space_reserve = "100MB"');
  const { bavail, bsize } = statfsSync(engine.dataRoot);
  const ballast = `${engine.dataRoot}/ballast`;
  await project.ok(["-l", String(bavail * bsize - 135 * MB), ballast], { program: "fallocate" });
  const writes =
    "for i in $(seq 20); do head -c 1000000 /dev/zero >/data/$i; sleep 0.1; done; touch /data/finished; sleep 600";
  await door(project, ["run", "-d", "--rm", "--name=db", "--network=none", "-v", "/data", "$BASE", "sh", "-c", writes]);

  await waitFor(
    "the guard to hold it",
    async () => /db is paused, since the disk is nearly full/.test(await project.ok(["status"])),
  );
  assert.equal(await project.docker("inspect", "--format={{.State.Status}}", "db"), "paused");
  Deno.removeSync(ballast);
  await waitFor(
    "its writes to finish",
    async () => (await engine.docker(["exec", "db", "ls", "/data/finished"], { check: false })).code === 0,
  );
  assert.doesNotMatch(await project.ok(["status"]), /paused/);
});

for (const hostname of ["", "guest"]) {
  const place = hostname ? "in a VM" : "local";
  const test = testsSharing(async (held) => {
    const engine = held.use(await startQuickEngine({ kind: "classic", hostname, diskBytes: 400 * MB }));
    const project = held.use(await Project.create({}, { engine }));
    // With a much smaller reserve, a busy engine would not kill a writer before the disk was full.
    project.policy(limits(160));
    const image = engine.baseImage;
    const isRunning = async (name: string) =>
      await project.docker("inspect", "--format={{.State.Status}}", name) === "running";
    const exhausts = async (args: string[], env = {}) => {
      const { code, stderr } = await project.bosn(args, { env });
      assert.match(stderr, /disk\.exhausted/);
      assert.doesNotMatch(stderr, /No space left\b(?! >)/i);
      assert.notEqual(code, 0);
      return stderr;
    };
    return { engine, project, image, isRunning, exhausts };
  }, { notOnPodman: "it has no BuildKit" });

  test(`a detached writer gets its own signal, and newer idle ones run on (${place})`, async ({ project, image, isRunning }) => {
    const line = `trap 'echo flushed; exit 9' USR1; read go </v/go; ${steadily("/v/f")}`;
    await door(project, [
      "run",
      "-d",
      "--name=writer",
      "--stop-signal=USR1",
      "-v",
      "/v",
      image,
      "sh",
      "-c",
      `mkfifo /v/go; ${line}`,
    ]);
    await door(project, "run -d --init --name=idle $BASE sleep 600");
    const command = await project.holdSandbox({}, ["--image", image]);
    await project.docker("exec", "writer", "sh", "-c", "echo >/v/go");
    assert.equal(await project.docker("wait", "writer"), "9");
    assert.match(await project.ok(["why", "writer"]), /disk\.exhausted/);
    assert.equal((await command.end()).code, 0);
    await waitFor("the idle container to run", () => isRunning("idle"));
    await door(project, "rm -fv writer idle");
  });

  test(
    `a fast writer that ignores its signal is killed in time, and its client is told (${place})`,
    async ({ image, exhausts }) => {
      // At its full speed it would fill this small disk while other tests keep the daemon from a core.
      await exhausts([
        "wrap",
        "--",
        "docker",
        "run",
        "--rm",
        "--cpus=0.1",
        image,
        "sh",
        "-c",
        "dd if=/dev/zero of=/file bs=64k",
      ]);
    },
    { isRepeat: !!hostname },
  );

  test(
    `a build that fills the disk is stopped in time, and its client is told (${place})`,
    async ({ engine, project, exhausts }) => {
      for (const DOCKER_BUILDKIT of hostname ? ["1"] : ["1", "0"]) {
        project.write({ Dockerfile: `FROM $BASE\nRUN ${steadily("/f")}` });
        await exhausts(["docker", "build", "."], { DOCKER_BUILDKIT });
        await waitFor("its files to go", async () => {
          await project.ok(["gc", "--apply", "--free=1TiB"]);
          return await engine.usedBytes() < 100 * MB;
        });
      }
    },
    { isRepeat: !!hostname },
  );

  test(`inodes are made free from an old cache, and then their writer is stopped (${place})`, async ({ engine, project, image, exhausts }) => {
    project.policy(limits(40));
    const touch = (count: number) => ["sh", "-c", `cd /v; seq ${count} | xargs touch`];
    const { ffree } = statfsSync(engine.dataRoot);
    await door(project, ["run", "--rm", "-v", "old:/v", image, ...touch(Math.floor(ffree / 2))]);
    // In a VM only a pass reads the engine's events. Read after the ageing, they would make the volume new again.
    await project.ok(["gc", "--apply"]);
    await project.age(HOUR);
    const line =
      "cd /v; i=0; while [ $((i += 200)) -lt 99000 ] && seq $i $((i + 199)) | xargs touch; do sleep 0.01; done";
    assert.match(await exhausts(["docker", "run", "--rm", "-v", "/v", image, "sh", "-c", line]), /\d+ inodes free/);
    assert.equal(await project.exists("volume", "old"), false);
  });

  if (!hostname) {
    test(`of two commands in one sandbox, the older is stopped if it is the writer (${place})`, async ({ project, image }) => {
      project.policy(limits(160));
      const writer = project.spawn(["run", "--image", image, "sh", "-c", `echo ready; read go; ${steadily("/f")}`]);
      await writer.prints(/ready/);
      const newer = await project.holdSandbox({}, ["--image", image]);
      await writer.type("go\n");
      assert.match((await writer.finished).stderr, /disk\.exhausted/);
      assert.equal((await newer.end()).code, 0);
    });
  }
}
