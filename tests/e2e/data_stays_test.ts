// With default settings, the user with bosn never has less than the user without.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import type { PrivateEngine } from "../../tools/engine/private_engine.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import {
  addRow,
  composeFile,
  composeProject,
  fileIn,
  neglect,
  READ,
  rows,
  rowsIn,
  runningContainers,
  SQUEEZE,
  trashed,
  undo,
  WRITE,
} from "../support/database.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, engineForThisFile } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import type { CallOptions, Project } from "../support/project.ts";

const ownEngine = engineForThisFile({}, importPostgres);

const test = (name: string, files: Record<string, string>, body: (project: Project) => Promise<void>) =>
  Deno.test(dockerOnly("Compose is not tested there", name, async () => {
    await using project = await composeProject(await ownEngine(), files);
    await body(project);
  }));

const COMPOSE = { "compose.yaml": composeFile() };
const ANONYMOUS = { "compose.yaml": composeFile().replace("data:/data", "/data").replace(/^volumes:.*/m, "") };
const SLEEP = "--stop-signal KILL --network none $BASE sleep 600";
const tree = { cwd: "../tree" };

const POSTGRES = {
  "compose.yaml": `services:
  db:
    image: ${POSTGRES_IMAGE}
    volumes: [data:/data]
    healthcheck: { test: pg_isready, interval: 0.2s }
volumes: { data: }
`,
};

async function sql(project: Project, statement: string, options?: CallOptions) {
  await door(project, "compose up -d --wait", options);
  return await door(project, ["compose", "exec", "-T", "db", "psql", "-Atqc", statement], options);
}

for (
  const [kind, file] of [["a named", POSTGRES["compose.yaml"]], [
    "an anonymous",
    POSTGRES["compose.yaml"].replace("data:/data", "/data"),
  ]]
) {
  test(`a stopped PostgreSQL in ${kind} volume of a live worktree outlasts clocks and pressure`, {
    "compose.yaml": file,
  }, async (project) => {
    await project.addWorktrees("tree");
    await sql(project, "create table t as select 'row' as r", tree);
    await door(project, "compose stop", tree);
    await neglect(project);
    assert.equal(await sql(project, "select r from t", tree), "row");
  });
}

test("a bare clone's worktree of the default branch counts as its main checkout", COMPOSE, async (project) => {
  await project.addWorktrees();
  const branch = (await project.git("branch", "--show-current")).trim();
  await project.git("clone", "-q", "--bare", ".", "../bare.git");
  await project.git("-C", "../bare.git", "worktree", "add", "-q", "../trunk", branch);
  const trunk = { cwd: "../trunk" };
  await addRow(project, "row", trunk);
  await project.git("-C", "../trunk", "switch", "-qc", "feature");
  await project.ok(["done"], trunk);
  assert.deepEqual(await runningContainers(project), ["trunk-db-1"]);
  await project.git("-C", "../bare.git", "worktree", "remove", "../trunk");
  await neglect(project);
  assert.equal(await rowsIn(project, "trunk_data"), "row");
});

test(
  "a container that was started in a download folder runs on when the folder is deleted",
  { "../downloads/x": "" },
  async (project) => {
    await door(project, `run -d --restart always --name db ${SLEEP}`, { cwd: "../downloads" });
    Deno.removeSync(project.path("../downloads"), { recursive: true });
    await neglect(project);
    assert.deepEqual(await runningContainers(project), ["db"]);
  },
);

test(
  "a container that runs outlives its worktree with its volume, even after a later stop, and status lists it",
  COMPOSE,
  async (project) => {
    await project.addWorktrees("tree");
    await door(project, `run -d --name devdb -v devdb:/data ${SLEEP}`, tree);
    await door(project, ["exec", "devdb", ...WRITE, "row"], tree);
    await project.git("worktree", "remove", tree.cwd);
    await neglect(project);
    assert.deepEqual(await runningContainers(project), ["devdb"]);
    assert.match(await project.ok(["status"]), /Kept +devdb .*has outlived its directory/);
    await project.docker("rm", "--force", "devdb");
    await neglect(project);
    assert.equal(await rowsIn(project, "devdb"), "row");
  },
);

test("a terminal's container, a stopped service and a network stay", {}, async (project) => {
  await door(project, ["run", "-t", "--network=none", "$BASE", "sh", "-c", "echo saved >/notes"]);
  const [shell] = await project.owned("container");
  const service = await door(project, `run -d -v /data ${SLEEP}`);
  await door(project, ["stop", service]);
  await door(project, "network create proxy");
  const before = await contents(project.engine);
  await neglect(project);
  assert.deepEqual(await contents(project.engine), before);
  assert.equal(await fileIn(project, shell, "/notes"), "saved");
});

test("a one-shot goes to the trash with its files and anonymous volumes", {}, async (project) => {
  await door(project, [
    "run",
    "--network=none",
    "-v",
    "/data",
    "$BASE",
    "sh",
    "-c",
    "echo out >/result; echo row >/data/rows",
  ]);
  const [name] = await project.owned("container");
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await project.owned("container"), [name]);
  await neglect(project);
  assert.deepEqual((await contents(project.engine)).containers, []);
  assert.deepEqual((await contents(project.engine)).volumes, []);

  await project.ok(["restore", name]);
  await neglect(project);
  assert.equal(await fileIn(project, name, "/result"), "out");
  assert.equal(await fileIn(project, name, "/data/rows"), "row");
});

for (
  const [deed, args] of Object.entries({ "a rename": ["rename", "$", "mine"], "a second start": ["start", "-a", "$"] })
) {
  for (const through of ["at", "past"]) {
    test(`${deed} ${through} the door makes a one-shot plain data`, {}, async (project) => {
      await door(project, "run --network none $BASE true");
      const [name] = await project.owned("container");
      const call = args.map((word) => word === "$" ? name : word);
      await (through === "at" ? door(project, call) : project.docker(...call));
      await neglect(project);
      assert.equal((await project.owned("container")).length, 1);
    });
  }
}

test("done in a main checkout takes only caches, and --data takes the rest to the trash", {
  ...COMPOSE,
  "Dockerfile": "FROM $BASE\nRUN echo 1.0 >/version",
}, async (project) => {
  await addRow(project, "row");
  await door(project, "build -q -t release:1.0 .");
  assert.match(await project.ok(["done"]), /Data stays: .*`bosn done --data`/s);
  assert.equal((await runningContainers(project)).length, 1);
  assert.ok(await project.exists("image", "release:1.0"));

  const said = await project.ok(["done", "--data"]);
  assert.equal(await project.exists("image", "release:1.0"), false);
  assert.deepEqual(await project.owned("volume"), []);
  await undo(project, said);
  await neglect(project);
  assert.equal(await rows(project), "row");
  assert.equal(await door(project, "run --rm --network none release:1.0 cat /version"), "1.0");
});

test("the undo of done gives a service its anonymous volume back", ANONYMOUS, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row", tree);
  await undo(project, await project.ok(["done"], tree), tree);
  await door(project, "compose up -d", tree);
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ], tree), "row");
});

test("the undo of down -v gives a service its anonymous volume back", ANONYMOUS, async (project) => {
  await addRow(project, "row");
  await undo(project, (await project.bosn(["docker", "compose", "down", "-v"])).stderr);
  await project.ok(["compose", "up", "-d"], { program: "docker" });
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "row");
});

test(
  "done keeps the files and variables of a container that was run with --rm, and stores no secret",
  COMPOSE,
  async (project) => {
    await project.addWorktrees("tree");
    await door(project, `run -d --rm --name db -e PASSWORD=s3cret -v /data ${SLEEP}`, tree);
    await door(project, ["exec", "db", "sh", "-c", "echo row >/data/rows; echo own >/own"], tree);
    const said = await project.ok(["done"], tree);
    assert.deepEqual(await project.owned("container"), []);
    assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
    await undo(project, said, tree);
    await project.docker("start", "db");
    assert.equal(
      await project.docker("exec", "db", "sh", "-c", "echo $(cat /data/rows /own) $PASSWORD"),
      "row own s3cret",
    );
  },
);

for (const first of ["at", "past"]) {
  test(`wrap --done leaves a container that only replaces one made ${first} the door`, ANONYMOUS, async (project) => {
    await (first === "at"
      ? door(project, "compose up -d")
      : project.ok(["compose", "up", "-d"], { program: "docker" }));
    await project.ok(["compose", "exec", "-T", "db", ...WRITE, "row"], { program: "docker" });
    await project.ok(["wrap", "--done", "--", "docker", "compose", "up", "-d", "--force-recreate"]);
    await neglect(project);
    assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "row");
  });

  test(`a project that was made ${first} the door and is moved finds its data`, {
    "../downloads/shop/compose.yaml": composeFile(),
    "../src/x": "",
  }, async (project) => {
    const here = { cwd: "../downloads/shop", ...first === "past" ? { program: "docker" } : {} };
    for (const args of [["up", "-d"], ["exec", "-T", "db", ...WRITE, "row"], ["stop"]]) {
      await project.ok([...first === "at" ? ["docker"] : [], "compose", ...args], here);
    }
    // A copy, as a move to another disk makes, has nothing in common with the original but its name.
    await project.ok(["-c", "cp -r ../downloads/shop ../src/ && rm -r ../downloads/shop"], { program: "sh" });
    assert.equal(await rows(project, { cwd: "../src/shop" }), "row");
  });
}

test("bosn says so when it renames a project because another directory has the name", {
  "a/shop/compose.yaml": composeFile(),
  "b/shop/compose.yaml": composeFile(),
}, async (project) => {
  await addRow(project, "row", { cwd: "a/shop" });
  const { stderr } = await project.bosn(["docker", "compose", "up", "-d"], { cwd: "b/shop" });
  const name = /this project is called "(shop-\w{8})", since \S+a\/shop has the name/.exec(stderr)?.[1];
  assert.ok(name, stderr);

  const said = await project.ok(["disable"]);
  assert.match(said, new RegExp(`b/shop && docker compose -p ${name} ps`));
  assert.match(said, /Your data stays in Docker:.*volume shop_data/s);
});

test("after disable, nothing goes by itself until enable", {}, async (project) => {
  await door(project, "volume create spare", { env: { BOSN_DOOR_DATA: "cache" } });
  await project.ok(["disable"]);
  await project.age(30 * DAY);
  project.policy("maintenance_interval = 0.1");
  await project.ok(["daemon", "start"]);
  await waitFor("the daemon to skip a pass", async () => {
    project.policy("maintenance_interval = 0.1\nidle_retire_seconds = 2");
    return !(await project.json(["daemon", "status"])).running;
  });
  assert.ok(await project.exists("volume", "spare"));
  assert.match(await project.ok(["status"]), /Off +`bosn disable` has stopped collection/);

  project.write({ "../bin/systemctl": "#!/bin/sh\n" });
  Deno.chmodSync(project.path("../bin/systemctl"), 0o755);
  const PATH = `${project.path("../bin")}:${project.env.PATH}`;
  await project.ok(["enable"], { env: { HOME: project.path("../home"), XDG_CONFIG_HOME: "", SHELL: "/bin/sh", PATH } });
  project.policy("maintenance_interval = 0.1");
  await project.ok(["daemon", "start"]);
  await waitFor("the cache to go", async () => !await project.exists("volume", "spare"));
});

test("clean --orphans keeps all but caches in the trash, and the next up says so", {
  "../old/Dockerfile": "FROM $BASE\nRUN echo built >/built",
  "../old/compose.yaml": composeFile().replace(/image: "\$BASE"/, "build: ., image: shop-web:1"),
}, async (project) => {
  const direct = (...args: string[]) => project.ok(args, { cwd: "../old", program: "docker" });
  await direct("compose", "up", "-d");
  await direct("compose", "exec", "-T", "db", "sh", "-c", "echo row >/data/rows; echo own >/own");
  const commit = (await direct("commit", "old-db-1")).trim();
  await direct("compose", "stop");
  Deno.renameSync(project.path("../old"), project.path("../new"));

  const said = await project.ok(["clean", "--orphans", "--apply"]);
  assert.deepEqual(await trashed(project), [commit.slice(7, 19), "old-db-1", "old_data", "shop-web:1"].sort());
  const { stderr } = await project.bosn(["docker", "compose", "create"], { cwd: "../new" });
  assert.match(stderr, /the trash has the volume old_data/);
  await door(project, "compose down -v", { cwd: "../new" });
  await project.docker("rmi", "shop-web:1");

  await undo(project, said);
  assert.equal(await fileIn(project, "old-db-1", "/own"), "own");
  assert.equal(await rowsIn(project, "old_data"), "row");
  assert.equal(await project.docker("run", "--rm", "--network=none", commit, "cat", "/own"), "own");
  assert.equal(await project.docker("run", "--rm", "--network=none", "shop-web:1", "cat", "/built"), "built");
});

test(
  "a directory that exists on another branch is no orphan",
  { "README": "", "shop/compose.yaml": composeFile() },
  async (project) => {
    await project.addWorktrees();
    await project.ok(["compose", "create"], { cwd: "shop", program: "docker" });
    await project.git("switch", "-qc", "without");
    await project.git("rm", "-rq", "shop");
    await project.git("commit", "-qm", "No shop");
    assert.deepEqual((await project.json(["clean", "--orphans", "--apply"])).removed, []);
  },
);

test(
  "a tagged image stays when its clone is deleted",
  { "../clone/Dockerfile": "FROM $BASE\nRUN echo tool >/tool" },
  async (project) => {
    await door(project, "build -q -t tool:1.0 .", { cwd: "../clone" });
    Deno.removeSync(project.path("../clone"), { recursive: true });
    await neglect(project);
    assert.ok(await project.exists("image", "tool:1.0"));
  },
);

test(
  "of a main checkout's images of one name, those behind five newer ones go under pressure alone",
  {},
  async (project) => {
    for (let version = 1; version <= 7; version++) {
      project.write({ Dockerfile: `FROM $BASE\nRUN echo ${version} >/version` });
      await door(project, `build -q -t app:${version} .`);
    }
    await door(project, "tag app:1 app:stable");
    const tags = async () => (await project.docker("images", "app", "--format={{.Tag}}")).split("\n").sort().join(" ");
    await project.age(30 * DAY);
    await project.ok(["gc", "--apply"]);
    assert.equal(await tags(), "1 2 3 4 5 6 7 stable");
    await project.ok(SQUEEZE);
    assert.equal(await tags(), "1 3 4 5 6 7 stable");
  },
);

test("a pulled image stays if its registry no longer serves it, and a FROM is a use", {}, async (project) => {
  const names: string[] = [];
  {
    await using registry = await startImageRegistry(project.engine as PrivateEngine);
    await project.docker("create", "--name=source", project.engine.baseImage);
    for (const name of ["served", "base", "dropped"]) {
      await project.docker("commit", `--change=ENV NAME=${name}`, "source", "fresh:1");
      await registry.publish(`${name}:1`, "fresh:1");
      await project.docker("rmi", "fresh:1");
      names.push(`${registry.open}/${name}:1`);
    }
    for (const name of names) await door(project, ["pull", name]);
    await project.age(13 * DAY);
    project.write({ Dockerfile: `FROM ${names[1]}\nRUN false` });
    await project.bosn(["docker", "build", "."]);
    await door(project, ["run", "--rm", "--network=none", names[2], "true"]);
    await project.age(2 * DAY);
    assert.deepEqual((await project.json(["gc", "--apply"])).removed.filter((name) => names.includes(name)), [
      names[0],
    ]);
  }
  await neglect(project);
  assert.ok(await project.exists("image", names[2]));
});

test("adopt --compose takes only that project's volumes, and restore keeps an adoption", {
  "shop/compose.yaml": composeFile(),
  "admin/compose.yaml": composeFile("shop-admin"),
}, async (project) => {
  for (const cwd of ["shop", "admin"]) {
    for (const verb of ["create", "down"]) await project.ok(["compose", verb], { cwd, program: "docker" });
  }
  assert.deepEqual((await project.json(["adopt", "--compose", "admin"])).adopted, ["shop-admin_data"]);
  await door(project, "volume rm shop-admin_data");
  await project.ok(["restore", "shop-admin_data"]);
  assert.equal((await project.json(["why", "shop-admin_data"])).origin, "adopted");
});

test("a project with a fixed name belongs to the main checkout, though only a worktree has started it", {
  "compose.yaml": composeFile("shop"),
}, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row", tree);
  await project.ok(["done"], tree);
  await project.git("worktree", "remove", tree.cwd);
  await neglect(project);
  assert.deepEqual(await runningContainers(project), ["shop-db-1"]);
  assert.equal(await rows(project), "row");
});

test("so does a volume with a fixed name, and the rest of the worktree's project is its own", {
  "compose.yaml": composeFile().replace("{ data: }", "{ data: { name: rows } }"),
}, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row", tree);
  await project.git("worktree", "remove", tree.cwd);
  await neglect(project);
  assert.deepEqual(await project.owned("container"), []);
  assert.equal(await rowsIn(project, "rows"), "row");
});

test("a worktree that was moved with mv is waited for, and gets its data back when it turns up", {
  ...COMPOSE,
  "../far/x": "",
}, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row", tree);
  Deno.renameSync(project.path(tree.cwd), project.path("../far/away"));
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await runningContainers(project), ["tree-db-1"]);
  await neglect(project);
  assert.deepEqual(await trashed(project), ["tree_data"]);
  assert.equal(await rows(project, { cwd: "../far/away" }), "row");
});

test("a worktree's data stays when the whole repository is moved", { ...COMPOSE, "../far/x": "" }, async (project) => {
  await project.addWorktrees();
  await project.git("clone", "-q", ".", "../near/main");
  await project.git("-C", "../near/main", "worktree", "add", "-q", "../tree");
  await addRow(project, "row", { cwd: "../near/tree" });
  Deno.renameSync(project.path("../near"), project.path("../far/near"));
  await neglect(project);
  assert.equal(await rowsIn(project, "tree_data"), "row");
});

test("a home directory that is a repository is no checkout for the folders below it", {
  "a/compose.yaml": composeFile(),
  "b/x": "",
}, async (project) => {
  await project.addWorktrees();

  project.env.HOME = project.workspace;
  await addRow(project, "row", { cwd: "a" });
  await project.ok(["done", "--data"], { cwd: "b" });
  assert.deepEqual(await runningContainers(project), ["a-db-1"]);
});

test("a policy variable holds for its command, and not for the daemon that the command starts", {}, async (project) => {
  await door(project, "volume create brief", { env: { BOSN_DOOR_DATA: "cache" } });
  await door(project, "volume create lasting");
  await neglect(project);
  assert.deepEqual(await project.owned("volume"), ["lasting"]);
});
