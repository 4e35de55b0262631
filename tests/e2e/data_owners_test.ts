// Data stays with its project when directories move, share a name or change branch.
import assert from "node:assert/strict";
import {
  addRow,
  composeFile,
  neglect,
  READ,
  rows,
  rowsIn,
  runningContainers,
  trashed,
  WRITE,
} from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import { ANONYMOUS, NAMED } from "../support/story.ts";

const test = composeTests(engineForThisFile());

const tree = { cwd: "../tree" };

test("a bare clone's worktree of the default branch counts as its main checkout", NAMED, async (project) => {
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

test("a volume with a fixed name belongs to the main checkout, and the rest of the worktree's project is its own", {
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
  ...NAMED,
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

test("a worktree's data stays when the whole repository is moved", { ...NAMED, "../far/x": "" }, async (project) => {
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
