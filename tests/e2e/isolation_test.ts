// One Compose file in several worktrees at once.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { DAY } from "../../src/base/clock.ts";
import { importPostgres } from "../../tools/engine/postgres_image.ts";
import { freePorts, shopFiles } from "../../tools/shop.ts";
import { addRow, composeFile, composeProject, loseDatabase, READ, rows, rowsIn, WRITE } from "../support/database.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, engineForThisFile, startPrivateEngine, startQuickEngine } from "../support/engine.ts";
import { Project } from "../support/project.ts";

const test = (name: string, body) => Deno.test(dockerOnly("Compose is not tested there", name, body));
const policy = (mode: string, more = "") => `free_space_floor = 0\ncompose_isolation = "${mode}"\n${more}`;
const at = (name: string) => ({ cwd: `../${name}` });
const UP = ["docker", "compose", "up", "-d"];

function sleeper(keys: string, rest = "") {
  return `services:\n  db: { image: "$BASE", command: sleep 600, stop_signal: KILL, ${keys} }\n${rest}`;
}

test("each checkout has its own port, code and rows", async () => {
  await using engine = await startPrivateEngine();
  await importPostgres(engine);
  const port = freePorts();
  const manifest = '[compose]\nisolation = "always"\nseed = ["data"]\n';
  await using project = await Project.create({ ...shopFiles(port), "bosn.toml": manifest }, { engine });
  const trees = ["a", "b", "c"];
  await project.addWorktrees(...trees);
  const sql = (name: string, text: string) => door(project, ["exec", "shop-db", "psql", "-Atc", text], at(name));
  const hostPort = async (name: string) => Number(await project.ok(["port", "web", "80"], at(name)));
  const state = async (name: string) => {
    const [program, ...args] = engine.inNetwork(["busybox", "wget", "-qO-", `127.0.0.1:${await hostPort(name)}/code`]);
    return `${await project.ok(args, { program })} ${await sql(name, "select string_agg(n, ',') from t")}`;
  };
  await door(project, "compose up --wait");
  await sql("app", "create table t as select 'seeded' n");

  for (const name of trees) project.write({ code: name }, `../${name}`);
  const [first] = await Promise.all([
    project.bosn(["docker", "compose", "up", "--wait"], at("a")),
    project.ok(["wrap", "--", "docker", "compose", "up", "--wait"], at("b")),
    door(project, "compose up --wait", at("c")),
  ]);
  assert.match(
    first.stderr,
    new RegExp(`container web is web-.*web is at http://a.shop.localhost:${await hostPort("a")}`),
  );
  assert.doesNotMatch(first.stderr, /already exists/);
  for (const name of trees) await sql(name, `insert into t values ('${name}')`);
  assert.deepEqual(await Promise.all(["app", ...trees].map(state)), [
    "main seeded",
    "a seeded,a",
    "b seeded,b",
    "c seeded,c",
  ]);

  const ids = () => project.docker("ps", "-aq");
  const before = await ids();
  await door(project, "compose up --wait", at("a"));
  await door(project, ["compose", "-f", "../app/compose.yaml", "up", "--wait"], at("a"));
  assert.equal(await ids(), before);
  const overDns = [
    "compose",
    "run",
    "--rm",
    "-T",
    "db",
    "psql",
    "-h",
    "shop-db",
    "-Atc",
    "select max(n) from t where n < 's'",
  ];
  assert.equal(await door(project, overDns, at("b")), "b");
  assert.equal(await door(project, "compose ps --services", at("b")), "db\nweb");
  assert.match((await project.bosn(["docker", "logs", "shop-db"], at("b"))).stderr, /automatic recovery/);
  const { projects } = await project.json(["ls"]);
  assert.deepEqual(projects.map(({ state, ports }) => `${state} ${ports.length}`), Array(4).fill("running 2"));
  const { decisions } = await project.json(["status"]);
  const reasons = decisions.filter(({ name }) => name.startsWith("shop-data")).map(({ reason }) => reason);
  assert.deepEqual(reasons.sort(), Array(4).fill("kept-data"));
  const kept = await hostPort("a");
  assert.match(await project.ok(["env"], at("a")), new RegExp(`^export BOSN_PORT_WEB_80=${kept}$`, "m"));

  project.write({ code: "edited" }, "../a");
  await door(project, "compose up --build --wait", at("a"));
  assert.equal(await state("a"), "edited seeded,a");
  await door(project, "compose down", at("a"));
  assert.equal((await project.bosn(["docker", "rm", "web"], at("a"))).code, 1);
  await loseDatabase(project);
  await door(project, "compose up --wait", at("a"));
  assert.deepEqual([await state("a"), await hostPort("a")], ["edited seeded,a", kept]);

  await door(project, "compose down -v", at("a"));
  await project.ok(["done"], at("b"));
  assert.deepEqual([await state("app"), await state("c")], ["main seeded", "c seeded,c"]);
  const { containers, volumes, networks } = await contents(engine);
  const ofShop = (names: string[]) => names.filter((name) => name.startsWith("shop-")).length;
  assert.deepEqual([containers.length, ofShop(volumes), ofShop(networks)], [4, 2, 2]);
  assert.equal(await project.docker("run", "--rm", "shop-web", "cat", "/www/code"), "main");
});

const smallEngine = engineForThisFile({ diskBytes: 400e6 });

/** A test of a project that has the linked worktrees `a` and `b`. */
function inWorktrees(name: string, files: Record<string, string>, play: (project: Project, engine) => Promise<void>) {
  test(name, async () => {
    const engine = await smallEngine();
    await using project = await composeProject(engine, files);
    await project.addWorktrees("a", "b");
    await play(project, engine);
  });
}

const port = freePorts();

inWorktrees("a clash names the checkout, and UDP ports and ranges are moved", {
  "compose.yaml": sleeper(
    `container_name: one, ports: ["${port}:1", "${port + 1}-${port + 2}:2-3", "${port + 3}:4/udp", "${port + 4}-${
      port + 6
    }:5"]`,
  ),
  "nameless.yaml": sleeper(`ports: ["${port}:1"]`),
}, async (project) => {
  await project.ok(UP, at("a"));
  const refusal = async (args: string[], cwd: string) => (await project.bosn(args, { cwd })).stderr;
  assert.match(
    await refusal(UP, "../b"),
    /the name one is held by the checkout \S+\/a\. Run `bosn enable --isolate`/,
  );
  const nameless = ["docker", "compose", "-f", "nameless.yaml", "up", "-d"];
  assert.match(await refusal(nameless, "."), /is held by the checkout \S+\/a\. Run `docker compose down` there/);
  await door(project, "compose down", at("a"));

  project.policy(policy("always"));
  const ports = async (name: string) => Object.values((await project.json(["env"], at(name))).env).map(Number);
  for (const name of ["a", "b"]) await project.ok(UP, at(name));
  const [inA, inB] = [await ports("a"), await ports("b")];
  assert.equal(new Set([...inA, ...inB].filter((one) => one >= 20_000)).size, 10);
  await door(project, "exec one touch /b", at("b"));
  assert.equal((await project.bosn(["docker", "exec", "one", "ls", "/b"], at("a"))).code, 1);
  await door(project, "compose down", at("a"));
  await project.ok(UP, at("a"));
  // The engine picks the last one from its range.
  assert.deepEqual((await ports("a")).slice(0, -1), inA.slice(0, -1));
  await project.fails("port.unknown", ["port", "db", "9"], at("a"));
});

const named = composeFile("named").replace("data: }", "data: { name: rows } }");
inWorktrees(
  "a change of mode orphans nothing, and what is shared is said to be",
  { "compose.yaml": named },
  async (project) => {
    await addRow(project, "a", at("a"));
    project.policy(policy("always"));
    assert.equal(await rows(project, at("a")), "a");
    await addRow(project, "b", at("b"));
    const pastShims = await project.bosn([
      "wrap",
      "--",
      "sh",
      "-c",
      "PATH=$0 docker compose down -v",
      project.env.PATH,
    ], at("b"));
    assert.match(pastShims.stderr, /compose\.ambiguous/);
    project.policy(policy("off"));
    await loseDatabase(project);
    assert.equal(await rows(project, at("b")), "b");
    assert.match(
      (await project.bosn([...UP, "--force-recreate"])).stderr,
      /the project "named" is also that of \S+\/a[^]*the volume rows is shared with \S+\/a/,
    );
  },
);

inWorktrees("external and shared ones stay shared", {
  "compose.yaml": "name: sharer\n" + sleeper(
    "volumes: [cache:/data, outer:/outer], network_mode: host",
    "volumes: { cache: , outer: { external: true } }",
  ),
  "bosn.toml": '[compose]\nisolation = "always"\nshared = ["cache"]\n',
}, async (project) => {
  await project.docker("volume", "create", "outer");
  await addRow(project, "main");
  await door(project, "compose down");
  const { stderr } = await project.bosn(UP, at("a"));
  assert.match(stderr, /network_mode: host cannot be isolated/);
  assert.doesNotMatch(stderr, /already exists|Recreate/);
  assert.equal(await rows(project, at("a")), "main");
  await door(project, "compose down -v", at("a"));
  assert.equal(await rows(project), "main");
  assert.doesNotMatch((await project.bosn(UP)).stderr, /also that of/);
  await project.ok(UP, at("a"));
  await door(project, "compose -f ../a/compose.yaml exec -T db true");
  assert.doesNotMatch((await project.bosn(UP, at("a"))).stderr, /also that of/);
});

inWorktrees("a worktree that starts first keeps its own apart from what is shared", {
  "compose.yaml": "name: first\n" + sleeper(
    "volumes: [cache:/cache, rows:/data, host:/host], network_mode: none",
    'volumes: { cache: , rows: , host: { driver_opts: { type: none, o: bind, device: "${PWD_OF_MAIN}" } } }',
  ),
  "bosn.toml": '[compose]\nisolation = "always"\nshared = ["cache"]\n',
}, async (project) => {
  for (const name of [".", "../a"]) project.write({ ".env": `PWD_OF_MAIN=${project.path(".")}` }, name);
  assert.match((await project.bosn(UP, at("a"))).stderr, /is outside this worktree, so it cannot be isolated/);
  assert.doesNotMatch((await project.bosn(UP)).stderr, /already exists|also that of/);
  await project.ok(["done"], at("a"));
  assert.doesNotMatch(await project.docker("volume", "ls", "-q"), /first-\w+_rows/);
});

inWorktrees("a fixed name is not taken for the project's", {
  "compose.yaml": sleeper(`volumes: [data:/data], ports: ["${port}:1"]`, "volumes: { data: { name: a_data } }"),
}, async (project) => {
  await addRow(project, "b", at("b"));
  await door(project, "compose down", at("b"));
  await project.ok(UP);
  project.policy(policy("always"));
  assert.equal(await rows(project, at("a")), "empty");
});

inWorktrees("a seed is whole or absent, is made once, and needs room", {
  "compose.yaml": composeFile(),
  ".gitignore": ".env\n",
  ".env": "A=main",
  "bosn.toml": 'worktree_files = [".env"]\n[compose]\nseed = ["data"]\n',
}, async (project) => {
  await addRow(project, "main");
  const seeding = project.pauseAt("copying");
  const up = project.spawn(UP, at("a"));
  await seeding.reached();
  assert.match(await project.docker("ps", "--format={{.State}}"), /^paused$/);
  await project.killDaemon();
  await up.end();
  assert.equal(await rows(project, at("a")), "main");
  assert.equal(await project.docker("ps", "--format={{.State}}"), "running");
  assert.equal(Deno.readTextFileSync(project.path("../a/.env")), "A=main");
  Deno.removeSync(project.path("../a/.env"));
  await door(project, "compose down -v", at("a"));
  assert.equal(await rows(project, at("a")), "empty");
  assert.equal(existsSync(project.path("../a/.env")), false);

  project.write({ ".env": "A=b" }, "../b");
  await door(project, "compose exec -T db dd if=/dev/zero of=/data/large bs=1M count=200");
  assert.match((await project.bosn(UP, at("b"))).stderr, /seed\.no_space/);
  assert.equal(await rowsIn(project, "b_data"), undefined);
  await door(project, "compose exec -T db rm /data/large");
  assert.deepEqual([await rows(project, at("b")), Deno.readTextFileSync(project.path("../b/.env"))], ["main", "A=b"]);
});

inWorktrees("a manifest's volume is seeded too", {
  "bosn.toml": 'image = "$BASE"\nvolumes.db = { destination = "/data", seed = true }\n',
}, async (project) => {
  await project.ok(["run", "--", ...WRITE, "main"]);
  await project.ok(["run", "--", ...WRITE, "a"], at("a"));
  assert.equal(await project.ok(["run", "--", ...READ], at("a")), "main\na\n");
  assert.equal(await project.ok(["run", "--", ...READ]), "main\n");
});

// With WORKTREES=50 this is the trial of docs/performance.md.
const WORKTREES = Number(Deno.env.get("WORKTREES") ?? 4);

test("many worktrees start together, and leave nothing when they are deleted", async () => {
  await using engine = await startQuickEngine();
  const file = sleeper(
    `container_name: one, ports: ["${freePorts()}:80"], volumes: [data:/data]`,
    "volumes: { data: }",
  );
  await using project = await composeProject(engine, { "compose.yaml": file });
  const names = Array.from({ length: WORKTREES }, (_, n) => `many${n}`);
  await project.addWorktrees(...names);
  project.policy(policy("always"));
  const before = await contents(engine);
  await Promise.all(names.map((name) => project.ok(UP, at(name))));
  const { projects } = await project.json(["ls"]);
  assert.equal(new Set(projects.map(({ state, ports }) => state === "running" && ports[0].host)).size, WORKTREES);
  assert.match(await project.docker("network", "inspect", "many0_default"), /"Subnet": "[\d.]+\/24"/);

  for (const name of names) Deno.removeSync(project.path(`../${name}`), { recursive: true });
  await project.ok(["gc", "--apply"]);
  await project.age(4 * DAY);
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await contents(engine), before);
});
