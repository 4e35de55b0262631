// Random sequences of Docker and Compose calls, run direct on one engine and through the shims on another, give the
// same output, exit codes and surviving data.
//
// The intended differences, which this test leaves out:
// - bosn adds lines to stderr that start with "bosn:", such as the command that undoes a removal.
// - A prune takes only the checkout's own caches and leftovers.
// - Objects have bosn's labels, and the log of a container that is a cache is capped.
// - Two directories of one name get two Compose projects, and isolation gives a worktree its own names and ports.

import assert from "node:assert/strict";
import { Random } from "../simulation/random.ts";
import { composeFile, rowsIn } from "../support/database.ts";
import { testIf, THOROUGH } from "../support/declare.ts";
import { startQuickEngine } from "../support/engine.ts";
import { Project } from "../support/project.ts";
import { ageFiles, installShimsFor, newerBosn } from "../support/shims.ts";

const SEEDS = Number(Deno.env.get("TEST_DIFFERENTIAL_SEEDS") ?? 1);
const STEPS = THOROUGH ? 40 : 20;
const FILES = { "compose.yaml": composeFile("shop"), "Dockerfile": "FROM $BASE\nRUN echo built >/built" };

function randomCall(random: Random, step: number) {
  const [container, volume] = [random.pick(["a", "b"]), random.pick(["one", "two"])];
  return random.pick([
    `docker run -d --name ${container} --network none --stop-signal KILL -v ${volume}:/data $BASE sleep 600 >/dev/null`,
    `echo ${step} | docker run --rm -i --network none -v ${volume}:/data $BASE sh -c 'cat >>/data/rows; cat /data/rows; exit 3'`,
    `docker exec ${container} sh -c 'echo ${step} >>/data/rows; echo said >&2'`,
    `docker ${random.pick(["stop", "start", "rm", "rm -f", "rm -fv"])} ${container}`,
    `docker volume ${random.pick(["create", "rm", "inspect --format {{.Name}}"])} ${volume}`,
    `docker cp ${container}:/data/rows - | tar -xO`,
    "docker ps -a --format '{{.Names}} {{.State}}' | sort; docker volume ls -q; docker images --format '{{.Repository}}' | sort",
    `docker build -q -t built . >/dev/null; docker run --rm --network none built cat /built`,
    `docker compose ${random.pick(["up -d", "up -d", "stop", "down", "down -v", "ps --services"])}`,
    `docker compose exec -T db sh -c 'echo ${step} >>/data/rows; cat /data/rows'`,
    `docker compose run --rm -T db cat /data/rows`,
  ]);
}

async function outcome(project: Project, line: string, env = {}) {
  const options = { program: "sh", env: { ...env, BASE: project.engine.baseImage, COMPOSE_PROGRESS: "quiet" } };
  const { code, stdout, stderr } = await project.bosn(["-c", line], options);
  const plain = (text: string) =>
    text.replace(/^bosn: .*\n/gm, "").replace(/[0-9a-f]{64}|[0-9a-f]{12}/g, "ID").replace(/^time=".*?" /gm, "");
  return { code, stdout: plain(stdout), stderr: plain(stderr) };
}

let version = 90;
const DISTURBANCES = {
  "left alone": () => Promise.resolve(),
  "killed": (project: Project) => project.killDaemon(),
  "frozen"(project: Project) {
    const { pid } = project.endpoint;
    Deno.kill(pid, "SIGSTOP");
    return Promise.resolve({ [Symbol.dispose]: () => Deno.kill(pid, "SIGCONT") });
  },
  "upgraded": async (project: Project) =>
    void await project.ok(["daemon", "start"], { program: await newerBosn(project, `${++version}.0.0`) }),
};

for (const [index, [name, disturb]] of Object.entries(DISTURBANCES).entries()) {
  for (let seed = 100 * index; seed < 100 * index + SEEDS; seed++) {
    // Under every disturbance, nine calls in ten find the daemon left alone.
    const conditions = { notOnPodman: "Compose is not tested there", isRepeat: name === "left alone" };
    testIf(conditions, `the shims change no result while the daemon is ${name} (seed ${seed})`, async () => {
      await using held = new AsyncDisposableStack();
      const [direct, shimmed] = await Promise.all(
        [0, 1].map(async () => held.use(await Project.create(FILES, { engine: held.use(await startQuickEngine()) }))),
      );
      const { env } = await installShimsFor(shimmed);
      await ageFiles(shimmed);
      await shimmed.ok(["daemon", "start"]);
      const random = new Random(seed);
      const history: string[] = [];
      for (let step = 1; step <= STEPS; step++) {
        const line = randomCall(random, step);
        history.push(line);
        if (step % 10 === 0) await shimmed.ok(["daemon", "start"]);
        using _disturbance = step % 10 === 0 ? await disturb(shimmed) : undefined;
        const [expected, got] = await Promise.all([outcome(direct, line), outcome(shimmed, line, env)]);
        assert.deepEqual(got, expected, history.join("\n"));
      }
      for (const volume of ["one", "two", "shop_data"]) {
        assert.equal(await rowsIn(shimmed, volume), await rowsIn(direct, volume), volume);
      }
    });
  }
}
