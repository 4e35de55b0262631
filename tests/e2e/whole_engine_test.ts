// Use and storage that bypass bosn, as on a CI host.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { randomHex } from "../../src/base/text.ts";
import { WATCHED_SINCE } from "../../src/store/registry/sightings.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { composeTests } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { engineForThisFile, startQuickEngine } from "../support/engine.ts";
import { LABEL, PLAIN_STACK, Project, waitFor } from "../support/project.ts";
import { script } from "../support/story.ts";

const test = composeTests(engineForThisFile());
const ROOMY = "free_space_floor = 0\nfree_space_reserve = 0\n";
const MANAGED = `${ROOMY}manage = "engine"\nmin_age = "10m"\nkeep = ["bosn-base", "precious*", "label:keep"]\n`;
const MINUTE = 60_000;

/** `load NAME MB` makes an image past bosn, as a pull before bosn or a `docker load` would. */
const LOAD =
  `load() { mkdir -p $ROOT/$1; head -c $2M /dev/urandom >$ROOT/$1/file; cp $(command -v busybox) $ROOT/$1; tar -C $ROOT/$1 -c . | plain import - $1 >/dev/null; }\n`;
const sh = (project: Project, lines: string) => script(project, LOAD + lines);

function openRegistry({ state }: Project) {
  return Registry.openForWriting(statePaths({ os: "linux" }, state));
}

/** Starts the daemon, and waits until it follows the engine's events. */
async function watching(project: Project) {
  await project.ok(["gc"]);
  await waitFor("the daemon to follow events", () => {
    using registry = openRegistry(project);
    return typeof registry.get(WATCHED_SINCE) === "number";
  });
}

/** Time passes while the daemon runs, so that there is no gap in the events. */
async function idleFor(project: Project, ms: number) {
  await project.ok(["gc"]);
  using registry = openRegistry(project);
  registry.shiftClocks(-ms);
}

async function names(project: Project, kind: string) {
  const format = { image: "{{.Repository}}", container: "{{.Names}}" }[kind] ?? "{{.Name}}";
  const listed = await project.docker(kind, "ls", `--format=${format}`, ...kind === "container" ? ["--all"] : []);
  return listed.split("\n").filter((name) => name && !/^(bosn-|bridge|host|none)/.test(name)).sort();
}

const CACHE = { "bosn.toml": 'image = "$BASE"\nvolumes.cache = { scope = "stack" }\n' };

for (const when of ["while the daemon runs", "while no daemon runs"]) {
  test(`a cache that is used past bosn ${when} stays warm`, CACHE, async (project) => {
    await project.sh("true");
    await watching(project);
    const [volume] = await project.owned("volume");
    await project.age(4 * DAY);
    if (when === "while the daemon runs") await watching(project);
    await sh(project, `plain run --rm -v ${volume}:/cache $BASE true`);
    await watching(project);
    await project.ok(["gc", "--apply"]);
    assert.deepEqual(await project.owned("volume"), [volume]);
    await project.age(4 * DAY);
    await project.ok(["gc", "--apply"]);
    assert.deepEqual(await project.owned("volume"), []);
  });
}

test("`scan` shows the last use of others' images, and `clean --older-than` goes by it", {}, async (project) => {
  await sh(project, "load used 1; load unused 1; plain create --name stopped $BASE true");
  await watching(project);
  await sh(project, "plain run --rm used /busybox true");
  await project.ok(["gc"]);
  const { groups } = await project.json(["scan"]);
  const lastUse = (name: string) => groups.find((group) => group.name === `${name}:latest`).last_used;
  assert.ok(lastUse("used") > lastUse("unused"), JSON.stringify(groups));

  const cleaned = async (age: string) =>
    (await project.json(["clean", "--older-than", age])).removed.map(({ name }) => name).filter((name) =>
      !name.startsWith("bosn-")
    );
  assert.deepEqual(await cleaned("1d"), []);
  assert.deepEqual((await cleaned("0s")).sort(), ["stopped", "unused:latest", "used:latest"]);
  await project.fails("parse.invalid", ["clean", "--older-than", "7"]);
});

test("by default nothing of others' goes, `status` names the remedy, and `gc` previews it", {}, async (project) => {
  project.policy(`${ROOMY}shared_cache_ceiling = "8MiB"`);
  await sh(project, "load big 10");
  assert.match(await project.ok(["status", "--prometheus"]), /^bosn_daemon_up 0$[^]*^bosn_others_fill_disk 1$/m);
  await watching(project);
  await idleFor(project, 30 * DAY);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  assert.match(await project.ok(["status"]), /^Disk +Unbounded[^]*clean --older-than 7d[^]*manage = "engine"/);
  const preview = await project.json(["gc", "--manage=engine", "--min-age=0.001", "--keep=bosn-base"]);
  assert.deepEqual([preview.removed, await names(project, "image")], [["big:latest"], ["big"]]);
});

test("one ceiling covers others' images by last use, and spares the young and the kept", {}, async (project) => {
  project.policy(MANAGED);
  await sh(project, "load precious 4; load old 4; load used 4; load young 1");
  await watching(project);
  await idleFor(project, 30 * MINUTE);
  await sh(project, "plain run --rm used /busybox true");
  await idleFor(project, 30 * MINUTE);
  await sh(project, "plain tag young young:pushed");
  const { managed_bytes } = await project.json(["status"]);
  await project.ok(["gc", "--apply", `--shared-cache-ceiling=${managed_bytes - 1}`]);
  assert.deepEqual(await names(project, "image"), ["precious", "used", "young", "young"]);
  await project.ok(["gc", "--apply", "--free=1TiB"]);
  assert.deepEqual(await names(project, "image"), ["precious", "young", "young"]);
});

test("leftovers expire, and named volumes only where none is precious", {}, async (project) => {
  project.policy(MANAGED);
  const another = [
    "registry=another",
    "kind=volume",
    "stack=s",
    "generation=g",
    "scope=stack",
    "workspace=/w",
    "created=c",
  ];
  await sh(
    project,
    `plain network create job; plain run --name stopped --network job -v /anonymous -v named:/data $BASE true
    plain run --name labelled --label keep=yes -v held:/data $BASE true; plain run -d --name running --network none $IDLE
    plain volume create ${another.map((label) => `--label ${LABEL}.${label}`).join(" ")} anothers`,
  );
  await watching(project);
  await idleFor(project, 4 * DAY);
  await project.ok(["gc", "--apply"]);
  const left = () => Promise.all(["container", "volume", "network"].map((kind) => names(project, kind)));
  assert.deepEqual(await left(), [["labelled", "running"], ["anothers", "held", "named"], []]);
  await project.ok(["gc", "--apply", "--door-data=cache"]);
  assert.deepEqual((await left())[1], ["anothers", "held"]);
});

test("after a gap in the events nothing of others' goes for min_age", {}, async (project) => {
  project.policy(MANAGED);
  await sh(project, "load old 1");
  await watching(project);
  await project.age(30 * DAY);
  await watching(project);
  assert.deepEqual((await project.json(["gc", "--apply", "--free=1TiB"])).removed, []);
  assert.match(await project.ok(["why", "old"]), /min_age/);
  await idleFor(project, 11 * MINUTE);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, ["old:latest"]);
});

test("max_container_age ends what a job left running, and spares the rest", {}, async (project) => {
  project.policy(`${MANAGED.replace("10m", "0.001")}door_data = "cache"`);
  const run = "run -d --network none --name";
  await sh(
    project,
    `plain ${run} left $IDLE; docker ${run} left-through-bosn $IDLE; plain ${run} precious-db $IDLE
    plain ${run} restarts --restart always $IDLE; plain ${run} buildx_buildkit_one0 $IDLE`,
  );
  await watching(project);
  await project.ok(["gc", "--apply", "--max-container-age=1h"]);
  assert.equal((await names(project, "container")).length, 5);
  await project.ok(["gc", "--apply", "--max-container-age=0.001"]);
  await waitFor("the overdue ones to go", async () => (await names(project, "container")).length <= 3);
  assert.deepEqual(await names(project, "container"), ["buildx_buildkit_one0", "precious-db", "restarts"]);

  // The pass ends while this container is still ignoring its stop signal.
  await sh(project, `plain ${run} stubborn --stop-timeout 50 $BASE sleep 600`);
  await project.ok(["gc", "--apply"]);
  await project.ok(["gc", "--apply", "--max-container-age=0.001"]);
  assert.equal(await project.docker("inspect", "--format={{.State.Status}}", "stubborn"), "running");
  await project.docker("rm", "--force", "stubborn");
});

test("the cache of a builder in a container is trimmed, oldest first", {}, async (project) => {
  // The builder's `buildctl` leads to a second engine's BuildKit, which speaks the same protocol.
  await using behind = await startQuickEngine();
  const build = (step: string) =>
    behind.docker(["build", "--output=type=cacheonly", "-"], {
      stdin: `FROM ${behind.baseImage}\nRUN head -c 3000000 /dev/urandom >/${step}\n`,
    });
  const steps = async () =>
    (await behind.docker(["buildx", "du", "--verbose"])).stdout.match(/(?<=urandom >\/)\w+/g)?.sort();
  await build("older");
  await build("newer");

  const buildctl = String.raw`#!/bin/sh
    mkfifo /upgraded$$
    { printf 'POST /grpc HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n'; cat /upgraded$$ -; } |
      /docker system dial-stdio | { while read -r line && [ "$line" != "$(printf '\r')" ]; do :; done; : >/upgraded$$; cat; }`;
  Deno.writeTextFileSync(`${project.root}/buildctl`, buildctl, { mode: 0o755 });
  const mounts =
    `-v $(readlink -f $(type -P docker)):/docker -v /lib:/lib:ro -v /lib64:/lib64:ro -v ${project.root}/buildctl:/bin/buildctl -v ${
      behind.host.slice(7)
    }:/var/run/docker.sock`;
  await sh(project, `plain run -d --network none --name buildx_buildkit_ci0 ${mounts} $IDLE`);
  project.policy(MANAGED.replace("10m", "0.001"));
  await watching(project);
  await project.ok(["gc", "--apply", "--free=1MB"]);
  assert.deepEqual(await steps(), ["newer"]);
});

test("`doctor` warns when the whole engine is managed beside kept data", {}, async (project) => {
  project.policy(MANAGED);
  const level = async () =>
    JSON.parse((await project.bosn(["--json", "doctor"])).stdout).checks.find(({ check }) => check === "manage").level;
  await watching(project);
  assert.equal(await level(), "ok");
  await door(project, "volume create rows");
  assert.equal(await level(), "warn");
});

test(
  "what a running `wrap --done` made stays until it ends",
  { Dockerfile: "FROM $BASE\nRUN touch /built\n" },
  async (project) => {
    const steps =
      "docker build -qt job . && docker run --rm -v work:/w job touch /w/file && echo waiting && read -r _ && docker run --rm -v work:/w job ls /w/file";
    const job = project.spawn(["wrap", "--done", "--", "sh", "-c", steps]);
    await job.prints(/waiting/);
    await idleFor(project, 5 * MINUTE);
    await project.ok(["gc", "--apply", "--free=1TiB"]);
    await job.type("\n");
    assert.match((await job.end()).stdout, /\/w\/file/);
    assert.deepEqual([await names(project, "image"), await names(project, "volume")], [[], []]);
  },
);

test("two bosns that build the same image each remove their own tag", PLAIN_STACK, async (first, engine) => {
  const files = { Dockerfile: `FROM $BASE\nRUN echo ${randomHex(4)} >/built\n` };
  await using second = await Project.create(files, { engine });
  first.write(files);
  for (const [project, tag] of [[first, "first"], [second, "second"]] as const) {
    project.policy(`${ROOMY}door_data = "cache"`);
    await door(project, `build -q -t ${tag} .`);
  }
  const id = await first.docker("images", "-q", "first");
  assert.equal(await first.docker("images", "-q", "second"), id);
  await first.ok(["done"]);
  assert.deepEqual(await names(first, "image"), ["second"]);
  await second.ok(["done"]);
  assert.equal(await first.exists("image", id), false);
});
