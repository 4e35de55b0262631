// Keeping data must not mean keeping everything, and what bosn keeps must hold no secret.
import assert from "node:assert/strict";
import { basename } from "node:path";
import { addRow, composeFile, composeProject, neglect, rowsIn, trashed, undo } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, engineForThisFile, startQuickEngine } from "../support/engine.ts";
import { type CallOptions, LABEL, Project } from "../support/project.ts";

const ownEngine = engineForThisFile();

const test = composeTests(ownEngine);

const tree = { cwd: "../tree" };

/** One service with these mounts. A source is a named volume. */
function withVolumes(...mounts: string[]) {
  const named = mounts.filter((mount) => mount.includes(":")).map((mount) => [mount.split(":")[0], {}]);
  const app = { image: "$BASE", command: "sleep 600", stop_signal: "KILL", network_mode: "none", volumes: mounts };
  return { "compose.yaml": JSON.stringify({ services: { app }, volumes: Object.fromEntries(named) }) };
}

async function inApp(project: Project, line: string, options?: CallOptions) {
  await door(project, "compose up -d", options);
  await door(project, ["compose", "exec", "-T", "app", "sh", "-c", line], options);
}

const TOOLS = withVolumes(
  "modules:/app/node_modules",
  "tagged:/out",
  "cargo:/app/target",
  "backup:/target",
  "cache:/app/cache",
  "build:/app/build",
);
const BUILD = `echo 'Signature: 8a477f597d28d172789f06886806bc55' >/out/CACHEDIR.TAG
echo '{"rustc_fingerprint":1}' >/app/target/.rustc_info.json
echo Signature >/app/cache/CACHEDIR.TAG
for place in /app/node_modules /out /app/target /target /app/cache /app/build; do head -c 200000 /dev/zero >$place/file; done`;

test(
  "a worktree's volumes are caches by their place or their mark, and never by a common word",
  TOOLS,
  async (project) => {
    await project.addWorktrees("tree");
    for (const where of [tree, {}]) {
      await inApp(project, BUILD, where);
      await door(project, "compose stop", where);
    }
    await neglect(project);
    const left = await project.owned("volume");
    assert.deepEqual(left.filter((name) => name.startsWith("tree_")), ["tree_backup", "tree_build", "tree_cache"]);
    assert.equal(left.length, 3 + 6, "a main checkout's named volumes all stay");
    assert.deepEqual(await trashed(project), []);
  },
);

Deno.test("marks are read through the engine where its files are hidden, as in a virtual machine", async () => {
  await using engine = await startQuickEngine({ hostname: "guest" });
  await using project = await composeProject(engine, TOOLS);
  await project.addWorktrees("tree");
  await inApp(project, BUILD, tree);
  await door(project, "compose down", tree);
  await neglect(project);
  assert.deepEqual(await project.owned("volume"), ["tree_backup", "tree_build", "tree_cache"]);
});

test(
  "a volume that has been mounted anywhere else is data, even if that bypassed the door",
  withVolumes("modules:/app/node_modules"),
  async (project) => {
    await project.addWorktrees("tree");
    await inApp(project, "echo row >/app/node_modules/rows", tree);
    await door(project, "compose down", tree);
    await project.docker("create", "--name=ide", "-v", "tree_modules:/data", project.engine.baseImage);
    await project.ok(["gc"]);
    await project.docker("rm", "ide");
    await neglect(project);
    assert.equal(await rowsIn(project, "tree_modules"), "row");
  },
);

test('door_data = "keep" turns recognition off', withVolumes("modules:/app/node_modules"), async (project) => {
  project.policy('door_data = "keep"');
  await project.addWorktrees("tree");
  await inApp(project, "touch /app/node_modules/file", tree);
  await door(project, "compose down", tree);
  await neglect(project);
  assert.deepEqual(await project.owned("volume"), ["tree_modules"]);
});

test(
  "[compose] caches declares a cache, and status suggests it only for what looks like build output",
  withVolumes("build:/app/build", "data:/data"),
  async (project) => {
    await inApp(project, "head -c 2000000 /dev/zero | tee /app/build/file >/data/rows");
    await door(project, "compose down");
    await project.ok(["gc"]);
    const { kept_data } = await project.json(["status", "--shared-cache-ceiling=100MB"]);
    assert.deepEqual(kept_data.map(({ path, cache_key }) => `${path} ${cache_key}`).sort(), [
      "/app/build build",
      "/data null",
    ]);

    project.write({ "bosn.toml": '[compose]\ncaches = ["build"]\n' });
    await neglect(project);
    assert.deepEqual(await project.owned("volume"), [`${basename(project.workspace)}_data`]);
  },
);

test("a declared cache stays while one checkout that uses it does not declare it", {
  "compose.yaml": composeFile("shop"),
}, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row");
  project.write({ "bosn.toml": '[compose]\ncaches = ["data"]\n' }, tree.cwd);
  await addRow(project, "more", tree);
  await door(project, "compose down", tree);
  await neglect(project);
  assert.equal(await rowsIn(project, "shop_data"), "row\nmore");
});

test(
  "the anonymous node_modules that each down strands is collected, and anonymous data waits for a prune",
  withVolumes("/app/node_modules", "/data"),
  async (project) => {
    for (const row of ["first", "second"]) {
      await inApp(project, `echo ${row} >/data/rows`);
      await door(project, "compose down");
    }
    await project.ok(["gc", "--apply"]);
    const left = (await contents(project.engine)).volumes;
    assert.deepEqual((await Promise.all(left.map((name) => rowsIn(project, name)))).sort(), ["first", "second"]);
    assert.match(await project.ok(["status"]), /anonymous volume that no\s+container\s+has/);

    const { stdout, stderr } = await project.bosn(["docker", "volume", "prune", "-f"]);
    assert.match(stdout, /Deleted Volumes/);
    assert.deepEqual((await contents(project.engine)).volumes, []);
    await undo(project, stderr);
    assert.deepEqual((await contents(project.engine)).volumes, left);
  },
);

test(
  "a worktree's anonymous data goes to the trash once its service has a new volume",
  withVolumes("/data"),
  async (project) => {
    await project.addWorktrees("tree");
    await inApp(project, "echo row >/data/rows", tree);
    const { volumes } = await contents(project.engine);
    await door(project, "compose down", tree);
    await neglect(project);
    assert.deepEqual(await trashed(project), []);
    await door(project, "compose up -d", tree);
    await project.ok(["gc", "--apply"]);
    assert.deepEqual(await trashed(project), volumes);
  },
);

test("a prune says on stderr what it spared, under wrap too", {}, async (project) => {
  await door(project, "volume create precious");
  for (const way of [["docker"], ["wrap", "--", "docker"]]) {
    const { stderr } = await project.bosn([...way, "volume", "prune", "-af"]);
    assert.match(stderr, /the prune spared 1 volume that Docker's would take \(precious\)/);
  }
  assert.equal((await project.bosn(["docker", "volume", "prune", "-f"])).stderr, "");
});

test(
  "reading a worktree's project from elsewhere is no use of it",
  { "compose.yaml": composeFile() },
  async (project) => {
    await project.addWorktrees("tree");
    await addRow(project, "row", tree);
    await door(project, "ps --filter label=com.docker.compose.project=tree");
    for (const verb of ["ps", "logs"]) await door(project, ["compose", "-p", "tree", verb]);
    await door(project, "cp tree-db-1:/data/rows copied");
    await project.ok(["done"], tree);
    assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
  },
);

test("a failed build's argument reaches no file of the state directory", {
  Dockerfile: "FROM $BASE\nARG TOKEN\nRUN echo $TOKEN >/dev/null && false",
}, async (project) => {
  assert.equal((await project.bosn(["docker", "build", "--build-arg=TOKEN=s3cret", "."])).code, 1);
  await project.ok(["gc"]);
  assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
});

test("the trash does not keep a share's password", {}, async (project) => {
  await door(
    project,
    "volume create -o type=cifs -o device=//nas/share -o o=addr=nas,username=me,password=s3cret share",
  );
  await door(project, "volume rm share");
  assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
  assert.match((await project.fails("restore.failed", ["restore", "share"])).message, /its options had password/);
});

test("an image from docker commit does not name the checkout", { "compose.yaml": composeFile() }, async (project) => {
  await door(project, "create --name plain $BASE");
  await project.docker("commit", "plain", "past:1");
  await door(project, "compose create");
  await door(project, ["commit", "--change=ENV A=1", `${basename(project.workspace)}-db-1`, "through:1"]);
  for (const image of ["past:1", "through:1"]) {
    const labels = Object.entries(
      JSON.parse(await project.docker("inspect", "--format={{json .Config.Labels}}", image)),
    );
    assert.deepEqual(
      labels.filter(([name, value]) => name.startsWith(LABEL) && String(value).includes(project.root)),
      [],
    );
  }
  assert.match(await project.docker("inspect", "--format={{.Config.Env}}", "through:1"), /A=1/);
});

test(
  "only a cache's log is capped, and status names a large one",
  { "compose.yaml": composeFile() },
  async (project) => {
    await project.addWorktrees("tree");
    for (const where of [tree, {}]) await door(project, "compose up -d", where);
    const capOf = (name: string) =>
      project.docker("inspect", '--format={{index .HostConfig.LogConfig.Config "max-size"}}', name);
    const main = `${basename(project.workspace)}-db-1`;
    assert.equal(await capOf("tree-db-1"), "20m");
    assert.equal(await capOf(main), "");
    await door(project, ["exec", main, "sh", "-c", "seq 30000 >/proc/1/fd/1"]);
    await project.ok(["gc"]);
    assert.match(await project.ok(["status", "--shared-cache-ceiling=100MB"]), new RegExp(`The log of ${main} has`));
  },
);

Deno.test(dockerOnly("it has no daemon.json", "the log-opts of daemon.json hold for a cache too", async () => {
  await using engine = await startQuickEngine({ settings: { "log-opts": { "max-size": "500m" } } });
  await using project = await Project.create({}, { engine });
  await door(project, "create --name job $BASE", { env: { BOSN_DOOR_DATA: "cache" } });
  assert.equal(
    await project.docker("inspect", "--format={{.HostConfig.LogConfig.Config}}", "job"),
    "map[max-size:500m]",
  );
}));
