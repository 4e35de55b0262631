// Whose a thing is, across worktrees, submodules, moves and renames.
import assert from "node:assert/strict";
import { basename } from "node:path";
import {
  addRow,
  composeFile,
  composeProject,
  loseDatabase,
  PINNED,
  READ,
  rows,
  rowsIn,
  runningContainers,
  SQUEEZE,
  WRITE,
} from "../support/database.ts";
import { testIf } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import type { Project } from "../support/project.ts";

const ownEngine = engineForThisFile();
const test = (name: string, play: () => Promise<void>) =>
  testIf({ notOnPodman: "Compose is not tested there" }, name, play);

const COMPOSE = { "compose.yaml": composeFile() };
const FROM_ABOVE = { cwd: ".." };
const volumeOf = (project: Project) => `${basename(project.workspace)}_data`;

test("a worktree inside the main checkout borrows its manifest, and nothing else", async () => {
  const engine = await ownEngine();
  await using project = await composeProject(engine, { ...COMPOSE, "which": "main" });
  await project.addWorktrees();
  await project.git("worktree", "add", "-q", ".trees/inner");
  const inner = { cwd: ".trees/inner" };
  project.write({ "bosn.toml": 'image = "$BASE"\nvolumes.cache.scope = "stack"', ".trees/inner/which": "inner" });
  await addRow(project, "main");
  await project.sh("touch /bosn/cache/main");
  const before = await project.everything();
  assert.match(await project.ok(["done"], inner), /^Nothing is known for \S+inner/);

  assert.equal(await project.sh("cat which; ls /bosn/cache", inner), "inner");
  await addRow(project, "inner", inner);
  assert.equal((await project.json(["done"], inner)).workspace, project.path(inner.cwd));
  assert.deepEqual(await project.everything(), before);

  await addRow(project, "again", inner);
  await project.ok(["done", "--keep-data"], inner);
  assert.equal(await rowsIn(project, "inner_data"), "again");
  await project.git("worktree", "remove", "--force", inner.cwd);
  Deno.mkdirSync(project.path(inner.cwd));
  await project.ok(["done"], inner);
  assert.deepEqual(await project.everything(), before);
  assert.equal(await rows(project), "main");
});

test("a project belongs to the checkout of its file, whoever calls it", async () => {
  const engine = await ownEngine();
  await using project = await composeProject(engine, COMPOSE);
  await project.addWorktrees("caller");
  const [caller, file] = [{ cwd: "../caller" }, `${project.workspace}/compose.yaml`];
  await door(project, ["compose", "-f", file, "run", "--rm", "-T", "db", ...WRITE, "one"], caller);
  const said = await project.ok(["done"], caller);
  assert.match(said, new RegExp(`${volumeOf(project)} stays, since ${project.workspace} used it too`));
  await project.ok([
    "wrap",
    "--done",
    "--",
    "docker",
    "compose",
    "-f",
    file,
    "run",
    "--rm",
    "-T",
    "db",
    ...WRITE,
    "two",
  ], caller);
  await loseDatabase(project);
  await project.ok(SQUEEZE);
  assert.equal((await project.json(["why", volumeOf(project)])).reason, "kept-data");
  assert.equal(await rows(project), "one\ntwo");
  // The lost database had the caller's `done`.
  await project.ok(["done"], caller);
  await project.ok(["done", "--data"]);
  assert.deepEqual(await project.owned("volume"), []);
});

test("a manifest above several repositories serves run, and done leaves what it made", async () => {
  const engine = await ownEngine();
  await using project = await composeProject(engine, { "../bosn.toml": 'image = "$BASE"', ...COMPOSE });
  await project.addWorktrees();
  await project.sh("true");
  await addRow(project, "one");
  const { workspace, outside } = await project.json(["done", "--data"]);
  assert.deepEqual([workspace, outside], [project.workspace, project.root]);
  assert.deepEqual([(await project.owned("container")).length, await project.owned("volume")], [1, []]);
});

test("a submodule is part of its superproject, and a worktree of it is not", async () => {
  const engine = await ownEngine();
  await using project = await composeProject(engine, { "../library/compose.yaml": composeFile(), "file": "" });
  for (const args of [["init", "-q"], ["add", "."], ["commit", "-qm", "first"]]) {
    await project.git("-C", "../library", ...args);
  }
  await project.addWorktrees();
  await project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "part");
  await project.git("-C", "part", "worktree", "add", "-q", "../../elsewhere/part");
  const [part, linked] = [{ cwd: "part" }, { cwd: "../elsewhere/part" }];
  await addRow(project, "linked", linked);
  await addRow(project, "part", part);
  await project.ok(["run", "--image", engine.baseImage, "--", "true"], part);
  await project.ok(["done"], linked);
  assert.deepEqual([await project.owned("volume"), await rowsIn(project, "part_data")], [["part_data"], "part"]);
  await project.ok(["done", "--data"]);
  assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
});

test("the worktrees of a bare repository are each their own", async () => {
  const engine = await ownEngine();
  await using project = await composeProject(engine, { "docker/compose.yaml": composeFile() });
  await project.addWorktrees();
  await project.git("clone", "-q", "--bare", ".", "../bare/.bare");
  project.write({ ".git": "gitdir: ./.bare\n", ...PINNED }, "../bare");
  for (const name of ["one", "two"]) {
    await project.git("-C", "../bare", "worktree", "add", "-q", name);
    await addRow(project, name, { cwd: `../bare/${name}/docker` });
    await project.sh(`echo ${name} >>/data/rows`, { cwd: `../bare/${name}` });
  }
  await project.ok(["done", "--pinned"], { cwd: "../bare/one" });
  assert.equal(await rows(project, { cwd: "../bare/two/docker" }), "two");
  assert.equal(await project.sh("cat /data/rows", { cwd: "../bare/two" }), "two");
  assert.equal((await project.owned("volume")).length, 3);
});

const [first, second] = [{ cwd: "../first" }, { cwd: "../second" }];

test("the strongest claim on a shared project wins", async () => {
  await using project = await composeProject(await ownEngine(), { "compose.yaml": composeFile("shop") });
  await project.addWorktrees("first", "second");
  // An `up` that starts nothing is enough, even if the database is lost.
  await addRow(project, "one", first);
  await door(project, "compose up -d");
  await project.git("worktree", "remove", first.cwd);
  await project.ok(SQUEEZE);
  await loseDatabase(project);
  await project.ok(SQUEEZE);
  assert.deepEqual([await runningContainers(project), await rowsIn(project, "shop_data")], [["shop-db-1"], "one"]);
  assert.equal((await project.json(["why", "shop_data"])).reason, "kept-data");

  // The claim holds for the project, whoever creates its containers again.
  await door(project, "compose up -d --force-recreate", second);

  await project.ok(["done"], second);
  await loseDatabase(project);
  await project.ok(["done"], second);
  await project.ok(SQUEEZE);
  assert.deepEqual([await runningContainers(project), await rowsIn(project, "shop_data")], [["shop-db-1"], "one"]);

  // A removal by name passes, and why says where it came from.
  await door(project, "compose down -v", second);
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await project.owned("volume"), []);
  const { state, reason, removed_from } = await project.json(["why", "shop_data"]);
  assert.deepEqual([state, reason, removed_from], ["removed", "external", project.path(second.cwd)]);
  assert.match(await project.ok(["why", "shop-db-1"]), /removed .* ago: a Docker client in\s+\S+second/);
});

test("a named container that the main checkout enters is kept, with its anonymous volume", async () => {
  await using project = await composeProject(await ownEngine(), { "compose.yaml": composeFile("shop") });
  await project.addWorktrees("first", "second");
  await door(project, "run -d --name plain --stop-signal KILL -v /data -v loose:/loose $BASE sleep 600", second);
  await door(project, ["exec", "plain", ...WRITE, "row"]);
  const marker = (await project.owned("volume")).find((name) => name.endsWith("-loose.keep"))!;
  await project.docker("volume", "rm", marker);
  await project.ok(["gc", "--apply"]);
  assert.ok(await project.exists("volume", marker), "a pruned marker comes back");
  await project.git("worktree", "remove", second.cwd);
  await project.docker("kill", "plain");
  await project.ok(SQUEEZE);
  await project.ok(SQUEEZE);
  await door(project, "start plain");
  assert.equal(await door(project, ["exec", "plain", ...READ]), "row");
  await project.ok(["done", "--data"]);
  assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
});

const NESTED = { "docker/compose.yaml": composeFile(), "other/docker/compose.yaml": composeFile(), ...COMPOSE };
const [branch, file] = [{ cwd: "../branch" }, ["-f", "docker/compose.yaml"]];
const upAndDown = `docker compose ${file.join(" ")} up -d && docker compose ${file.join(" ")} down -v`;

test("a Compose call gets its own directory's project under wrap and the hook, wherever the shell started", async () => {
  await using project = await composeProject(await ownEngine(), NESTED);
  await project.addWorktrees("branch");
  await addRow(project, "main", {}, file);
  await project.ok(["wrap", "--", "sh", "-c", upAndDown], branch);
  await project.ok(["wrap", "--", "sh", "-c", `cd ../branch && ${upAndDown}`]);
  const home = { HOME: project.root };
  await project.ok(["wrap", "--", "bash", "-lc", `PATH=$PATH:'${Deno.env.get("PATH")}'; ${upAndDown}`], {
    ...branch,
    env: home,
  });
  await project.ok(["wrap", "--", "sh", "-c", "cd docker && docker compose -f - down -v <compose.yaml"], branch);
  const preamble = await project.ok([":hook", "env", String(Deno.pid)], branch);
  await project.ok(["-c", `${preamble}${upAndDown}`], { ...branch, program: "/bin/sh" });
  assert.deepEqual([await project.owned("volume"), await rowsIn(project, "docker_data")], [["docker_data"], "main"]);
});

test("a call that bosn could not name is refused if it may be a mistake", async () => {
  await using project = await composeProject(await ownEngine(), NESTED);
  await project.addWorktrees("branch");
  await addRow(project, "main", {}, file);
  const script = `PATH='${Deno.env.get("PATH")}'; docker compose ${file.join(" ")} down -v`;
  assert.match((await project.bosn(["wrap", "--", "sh", "-c", script], branch)).stderr, /\[compose.ambiguous\]/);
  assert.equal(await rows(project, branch, ["-f", project.path(file[1])]), "main");
  await project.ok(["done"], branch);
});

test("a plain call goes through the door of the checkout that it is made in", async () => {
  await using project = await composeProject(await ownEngine(), NESTED);
  await project.addWorktrees("branch");
  await project.ok(["wrap", "--", "sh", "-c", `cd '${project.workspace}' && docker volume create mains`], branch);
  assert.equal((await project.json(["why", "mains"])).reason, "kept-data");
  const elsewhere = await project.bosn(["wrap", "--", "sh", "-c", "cd / && DOCKER_HOST=unix:///no/engine docker ps"]);
  assert.match(elsewhere.stderr, /\/no\/engine/);
});

test("projects of one name in a monorepo stay apart, and done takes them all", async () => {
  await using project = await composeProject(await ownEngine(), NESTED);
  await project.addWorktrees("branch");
  await addRow(project, "main", {}, file);
  const script = `cd other/docker && docker compose run --rm -T db ${
    WRITE.slice(0, 2).join(" ")
  } 'echo other >>/data/rows'`;
  await project.ok(["wrap", "--", "sh", "-c", script]);
  assert.deepEqual([await rows(project, { cwd: "other/docker" }), await rows(project, { cwd: "docker" })], [
    "other",
    "main",
  ]);
  await door(project, "compose down", { cwd: "docker" });

  project.write({ "third/docker/compose.yaml": composeFile() });
  assert.equal(await rows(project, { cwd: "third/docker" }), "empty");

  assert.equal(await rows(project, { cwd: "docker" }), "main");
  await project.ok(["done", "--data"], { cwd: "other/docker" });
  assert.deepEqual(await project.owned("volume"), []);
});

test("a link does not give a worktree the main checkout's name, nor the main checkout a second database", async () => {
  await using project = await composeProject(await ownEngine(), NESTED);
  await project.addWorktrees("branch");
  const links = { worktree: `../links/${basename(project.workspace)}`, main: "../links/alias" };
  Deno.mkdirSync(project.path("../links"));
  Deno.symlinkSync(project.path(branch.cwd), project.path(links.worktree));
  Deno.symlinkSync(project.workspace, project.path(links.main));
  const through = (cwd: string) => ({ cwd, env: { PWD: project.path(cwd) } });
  await addRow(project, "main");
  await door(project, "compose down -v", through(links.worktree));
  assert.equal(await rows(project, through(links.main)), "main");
  assert.equal((await project.json(["done", "--dry-run"], through(links.main))).workspace, project.workspace);
});

test("a checkout is known by more than its path", async () => {
  const engine = await ownEngine();
  const manifest = `${PINNED["bosn.toml"]}volumes.cache.scope = "stack"\nsetup = "echo ran >>/bosn/cache/setups"`;
  await using project = await composeProject(engine, { ...COMPOSE, "bosn.toml": manifest });
  await project.addWorktrees("before");
  const fill = async (row: string, options = {}) => {
    await addRow(project, row, options);
    await project.sh(`echo ${row} >>/data/rows`, options);
  };
  const found = async (
    options = {},
  ) => [await rows(project, options), await project.sh(`${READ[2]}; cat /bosn/cache/setups`, options)];
  const [before, after] = [{ cwd: "../before" }, { cwd: "../deep/after" }];

  // A moved worktree takes its data and caches along.
  await fill("moved", before);
  Deno.mkdirSync(project.path("../deep"));
  await project.git("worktree", "move", before.cwd, after.cwd);
  assert.equal((await project.json(["why", "before_data"])).workspace, project.path(after.cwd));
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  assert.deepEqual(await found(after), ["moved", "moved\nran"]);

  // A new worktree at a path that one has left starts empty, even if the database is lost.
  await project.git("worktree", "add", "-q", "--detach", before.cwd);
  await fill("second", before);
  assert.deepEqual(await found(before), ["second", "second\nran"]);
  await project.git("worktree", "remove", before.cwd);
  await project.git("worktree", "add", "-q", "--detach", before.cwd);
  assert.deepEqual(await found(before), ["empty", "empty\nran"]);
  await loseDatabase(project);
  // The record of `setup` was in the database.
  assert.deepEqual(await found(before), ["empty", "empty\nran\nran"]);
  assert.deepEqual(await found(after), ["moved", "moved\nran\nran"]);

  // `done` by name reaches the pins of the worktrees that had that path.
  await project.ok(["done", "--pinned", "--manifest", before.cwd]);
  const { attribution } = await project.json(["status"]);
  assert.deepEqual([...new Set(attribution.map(({ workspace }) => workspace))], [project.path(after.cwd)]);

  // A renamed main checkout keeps its data, and a copy gets none.
  await fill("main");
  await project.ok(["-a", ".", "../copy"], { program: "cp" });
  assert.deepEqual(await found({ cwd: "../copy" }), ["empty", "empty\nran"]);
  Deno.renameSync(project.workspace, project.path("../renamed"));
  assert.deepEqual((await project.json(["gc", "--apply"], FROM_ABOVE)).removed, []);
  Deno.renameSync(project.path("../renamed"), project.path("../old"));
  await project.ok(["clone", "-q", "old", "renamed"], { ...FROM_ABOVE, program: "git" });
  assert.equal((await project.json(["done", "--pinned"], { cwd: "../renamed" })).known, false);
  Deno.removeSync(project.path("../renamed"), { recursive: true });
  Deno.renameSync(project.path("../old"), project.path("../renamed"));
  assert.deepEqual(await found({ cwd: "../renamed" }), ["main", "main\nran"]);
  assert.equal(await rows(project, after), "moved");

  // A main checkout that is cloned again in place keeps its data too.
  Deno.removeSync(project.path("../renamed"), { recursive: true });
  await project.ok(["clone", "-q", "copy", "renamed"], { ...FROM_ABOVE, program: "git" });
  assert.equal(await rows(project, { cwd: "../renamed" }), "main");
  assert.equal(await project.sh(READ[2], { cwd: "../renamed" }), "main");
});
