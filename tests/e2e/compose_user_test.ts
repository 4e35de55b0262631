// The everyday verbs, for a user who has a Compose file and no stack.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { composeFile } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { engineForThisFile } from "../support/engine.ts";
import { ANONYMOUS, NAMED, script, tell } from "../support/story.ts";

const engine = engineForThisFile();
const test = composeTests(engine);

const ISOLATED = { ...NAMED, "bosn.toml": '[compose]\nisolation = "always"\n' };
const SLOW_TO_START = `services:
  db:
    image: "$BASE"
    command: sh -c "echo starting; sleep 1; touch /ready; exec sleep 600"
    healthcheck: { test: test -e /ready, interval: 200ms, retries: 100 }
    stop_signal: KILL
    network_mode: none
    volumes: [data:/data]
  job: { image: "$BASE", command: echo migrated, network_mode: none }
volumes: { data: }
`;

tell(engine, {
  "up waits for health, and down, restart and logs act on the Compose project": {
    files: { "compose.yaml": SLOW_TO_START },
    steps: [
      `bosn up; in_db test -e /ready; write row in_db
      seen="$(bosn logs job | grep -c migrated) $(bosn logs --json db | grep -o '"lines":[^]]*]')"
      bosn down | grep -q 'is stopped'; seen+=" $(docker compose ps -q | wc -l)"
      bosn restart --json db | grep -q '^{"ok":true'
      echo $seen $(show in_db)`,
    ],
    expected: '1 "lines":["starting"] 0 row',
  },
  "up names a service that fails": {
    files: { "compose.yaml": SLOW_TO_START.replace("echo migrated", '"false"') },
    steps: ["said bosn up || :; grep -o 'compose.failed.*job' $ROOT/said"],
    expected: "compose.failed] The service job",
  },
  "reset empties a volume that an IDE made, starts its service again, and can be undone": {
    steps: [
      `plain compose up -d; write row plain compose exec -T db
      said bosn reset data; seen=$(show in_db); undo
      echo $seen $(show in_db)`,
    ],
    expected: "empty row",
  },
  "restart and reset keep the container, with its settings, its files and its other volumes": {
    files: {
      ...NAMED,
      "other.yaml":
        "services: { db: { environment: [MODE=other], volumes: [/anonymous, etc:/etc] } }\nvolumes: { etc: }",
    },
    steps: [
      `docker compose -f compose.yaml -f other.yaml up -d; write row in_db
      in_db sh -c 'echo file >/own; echo kept >/anonymous/f; echo changed >/etc/passwd'
      bosn restart; bosn reset etc; said bosn reset data
      seen="$(show in_db) $(in_db sh -c 'echo $MODE; cat /own /anonymous/f; cut -d: -f1 /etc/passwd | head -n 1')"; undo
      echo $seen $(show in_db)`,
    ],
    expected: "empty other file kept root row",
  },
  "clean leaves an image that has a tag which was not named": {
    steps: [
      `plain commit $(plain create --name base $BASE) one:1; plain rm base; plain tag one:1 other:prod
      bosn clean one:1 --apply; seen=$(plain images -q other:prod | wc -l)
      bosn clean one:1 other:prod --apply
      echo $seen $(plain images -q other:prod | wc -l)`,
    ],
    expected: "1 0",
  },
  "done never takes a moved worktree for the new one at its old path": {
    files: ISOLATED,
    worktrees: ["a"],
    steps: [
      `bosn up; write row in_db; cd $MAIN
      git worktree move ../a ../moved; git worktree add -q -b new ../a
      bosn done $ROOT/a; cd ../moved; show in_db`,
    ],
    expected: "row",
  },
  "reset takes an anonymous volume by its service and path": {
    files: ANONYMOUS,
    steps: [
      `bosn up; write row in_db; said bosn reset db:/data; seen=$(show in_db)
      echo $seen $(bosn trash | grep -c '^db:/data ') $(grep -cE '[0-9a-f]{64}' $ROOT/said)`,
    ],
    expected: "empty 1 0",
  },
  "reset of a seeded volume seeds it again, says so, and leaves the main checkout's alone": {
    files: { ...ISOLATED, "bosn.toml": `${ISOLATED["bosn.toml"]}seed = ["data"]\n` },
    worktrees: ["a"],
    steps: [
      `(cd $MAIN; bosn up; write main in_db); bosn up; write a in_db
      said bosn reset data
      echo $(grep -c 'seeded from the main' $ROOT/said) $(show in_db) $(cd $MAIN; show in_db)`,
    ],
    expected: "1 main main",
  },
  "restore in a worktree means that worktree's volume": {
    files: { ...ISOLATED, "compose.yaml": composeFile("store") },
    worktrees: ["a"],
    steps: [
      `for place in $MAIN $PWD; do (cd $place; bosn up; write $(basename $place | cut -c1) in_db); done
      write more in_db; docker compose down -v; (cd $MAIN; docker compose down -v)
      said bosn restore store_dta || :
      bosn restore store_data; bosn up
      if bosn restore store_data --replace || bosn trash rm store_data; then exit 1; fi
      echo $(show in_db) $(bosn trash | grep -c '^store_data ') $(grep -c '"store_data"' $ROOT/said)`,
    ],
    expected: "a more 1 0",
  },
  "clean stops a running project only if it is named and its directory is gone": {
    worktrees: ["a", "b"],
    steps: [
      `export COMPOSE_PROJECT_NAME=lost; plain compose up -d; write row plain compose exec -T db
      cd ../b; COMPOSE_PROJECT_NAME=alive plain compose up -d; unset COMPOSE_PROJECT_NAME
      cd $MAIN; git worktree remove --force ../a; plain network create loose
      bosn clean $ROOT/a | grep -q 'would be stopped'
      said bosn clean ../a ../b --apply
      seen="$(plain ps --format '{{.Names}}' -f name=lost -f name=alive) $(plain network ls -qf name=loose | wc -l)"
      bosn restore lost_data; plain rm -f alive-db-1
      echo $seen $(show plain run --rm -v lost_data:/data $BASE)`,
    ],
    expected: "alive-db-1 1 row",
  },
});

test("down --all stops the worktrees, and done finishes one by name from anywhere", ISOLATED, async (project) => {
  await project.addWorktrees("fix", "other");
  await project.git("worktree", "add", "-q", "-b", "second", "../team/fix");
  const listed = async () =>
    (await project.json(["ls"])).projects.filter(({ directory }) => directory.startsWith(project.root))
      .map((one) => ({ ...one, place: one.directory.slice(project.root.length + 1) }));
  const states = async () => (await listed()).map(({ place, state }) => `${place.replace(/\d+$/, "")} ${state}`);
  await script(project, "for place in . ../fix ../team/fix ../other; do (cd $place; bosn up; write row in_db); done");
  for (const { memory_bytes, idle_seconds } of await listed()) assert.ok(memory_bytes > 0 && idle_seconds >= 0);

  await project.ok(["down", "--all"], { cwd: ".." });
  assert.deepEqual(await states(), ["app running", "fix stopped", "other stopped", "team/fix stopped"]);

  await project.fails("name.ambiguous", ["done", "fix"], { cwd: ".." });
  await project.git("worktree", "remove", "--force", "../team/fix");
  assert.equal((await listed()).find(({ place }) => place === "team/fix")?.branch ?? null, null);
  const said = await project.ok(["done", "other"]);
  assert.doesNotMatch(said, /\bapp\d+[-_]/);
  assert.deepEqual((await states()).filter((one) => !one.startsWith("team")), ["app running", "fix stopped"]);
  assert.equal(await script(project, "bosn up; show in_db", "../fix"), "row");
});

test("status and scan agree, from the first look to a day of growth", ANONYMOUS, async (project) => {
  const agree = async () => {
    assert.equal((await project.json(["status"])).total_bytes, (await project.json(["scan"])).total_bytes);
    const screens = await Promise.all([["status"], ["scan", "--all"], ["ls"]].map((args) => project.ok(args)));
    for (const line of screens.join("").split("\n")) {
      assert.ok([...line].length <= 80, line);
      assert.doesNotMatch(line, /unknown|[0-9a-f]{64}|\b(door|registry|generation|quiet-period)\b/);
    }
  };
  await script(project, "plain compose up -d; write row plain compose exec -T db");
  await agree();
  await project.ok(["adopt", "--compose", "--yes"]);
  await agree();
  assert.match(await project.ok(["scan", "--all"]), / db:\/data +volume/);

  await project.ok(["gc", "--apply"]);
  await project.age(DAY);
  await script(project, "plain compose exec -T db dd if=/dev/urandom of=/data/big bs=1M count=8");
  assert.match(await project.ok(["status"]), /^Grew +\S+app\d+ \+8(\.\d)? MiB since yesterday/m);
});

const WEB = `services:
  web: { image: "$BASE", command: httpd -f -p 80 -h /www, stop_signal: KILL, volumes: ["./www:/www"], ports: ["8098:80"] }`;

test("up hands the ports of a project from before isolation to the router, unless files would be lost", {
  ...ISOLATED,
  "compose.yaml": WEB,
  "www/who": "main",
}, async (project) => {
  project.joinEngineNetwork();
  await project.addWorktrees("a");
  project.write({ "www/who": "a" }, "../a");
  const seen = await script(
    project,
    `who() { until busybox wget -qO- 127.0.0.1:8098/who; do :; done; }
    plain compose up -d; plain compose exec -T web sh -c 'echo row >/own'
    said bosn up; grep -q /own $ROOT/said; seen=$(docker compose exec -T web sh -c 'cat /own; rm /own')
    bosn up; first=$(docker compose ps -q); bosn up; [ $first = $(docker compose ps -q) ]
    (cd ../a; bosn up)
    echo $seen $(who) $(cd ../a; who)`,
  );
  assert.equal(seen, "row main a");
});

test("a taken port is named with its holder, and the guide fits the project", {
  "compose.yaml": 'services: { web: { image: "$BASE", command: sleep 600, stop_signal: KILL, ports: ["8099:80"] } }',
}, async (project) => {
  project.joinEngineNetwork();
  const holder = project.spawn(["eval", 'Deno.listen({ port: 8099 }).accept(); console.log("listening")'], {
    program: Deno.execPath(),
  });
  await holder.prints(/listening/);
  assert.match((await project.bosn(["up"])).stderr, /port 8099 is held by deno \(PID \d+\)/);

  const guide = await project.ok(["guide"]);
  assert.match(guide, /`bosn up`/);
  assert.doesNotMatch(guide, /bosn tasks|bosn\.toml/);
});
