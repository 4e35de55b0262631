import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { sha256 } from "../../src/base/hash.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms } from "../../tools/engine/run.ts";
import { testsSharing } from "../support/declare.ts";
import { BOSN, bystander, FULL_STACK, LABEL, Project, waitFor } from "../support/project.ts";

Deno.test("a stack's objects are named and labelled by the contract", async () => {
  await using project = await Project.create(FULL_STACK, { name: "café, au lait" });
  const { digest } = await project.json(["ensure"]);
  const [hex, owner] = [digest.slice(7), sha256(project.workspace).slice(0, 10)];
  const volumes = [
    `bosn-g-app-${owner}-${hex.slice(0, 12)}-out`,
    `bosn-m-${project.family}-shared`,
    `bosn-s-app-${owner}-cache`,
  ];
  assert.deepEqual(await project.everything(), { containers: [], volumes, images: [`bosn/app:${hex.slice(0, 16)}`] });

  await project.sh("for v in out cache shared; do echo $v >/bosn/$v/file; done; touch /layer");
  const [sandbox] = await project.owned("container");
  const labels = JSON.parse(await project.docker("inspect", "--format={{json .Config.Labels}}", sandbox));
  const marks = Object.fromEntries(Object.entries(labels).map(([key, value]) => [key.replace(`${LABEL}.`, ""), value]));
  const { created, sandbox: scope, "workspace-id": identity, checkout, ...rest } = marks;
  assert.deepEqual(rest, {
    registry: project.registryId,
    kind: "container",
    stack: "app",
    generation: digest,
    scope: "stack",
    workspace: project.workspace,
    name: sandbox,
  });
  assert.deepEqual([identity, checkout.split(",")[1]], ["", "0"]);
  assert.match(`${created} ${scope}`, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ sb-[0-9a-f]{12}$/);
  assert.equal(
    await project.sh("ls -A /bosn-daemon; touch /bosn-daemon/x 2>/dev/null || echo read-only"),
    "heartbeat\nread-only",
  );
});

const test = testsSharing(async (held) => {
  const project = held.use(await Project.create(FULL_STACK, { name: "café, au lait" }));
  await project.sh("for v in out cache shared; do echo $v >/bosn/$v/file; done; touch /layer");
  const [sandbox] = await project.owned("container");
  return { project, sandbox };
});

for (const [damage, layer] of [[["stop"], "kept"], [["pause"], "kept"], [["rm", "-f"], "new"]] as const) {
  test(`a sandbox is mended without a word after docker ${damage[0]}`, async ({ project, sandbox }) => {
    // Docker 20.10 can deadlock if it is asked to pause while it starts an exec.
    await waitFor("the spare to be up", async () => /BOSN_NEWLINE/.test(await project.processes()));
    await project.docker(...damage, sandbox);
    const { stdout, stderr } = await project.bosn([
      "run",
      "sh",
      "-c",
      "cat /bosn/cache/file; test -e /layer && echo kept || echo new",
    ]);
    assert.deepEqual({ stdout, stderr }, { stdout: `cache\n${layer}\n`, stderr: "" });
  });
}

test("a sandbox is mended when it is removed between converging and starting", async ({ project, sandbox }) => {
  const pause = project.pauseAt("converged");
  const running = project.spawn(["run", "sh", "-c", "echo ran >>/repo/count"]);
  await pause.reached();
  await project.docker("rm", "-f", sandbox);
  pause.release();
  assert.equal((await running.end()).code, 0);
  assert.equal(Deno.readTextFileSync(project.path("count")), "ran\n");
});

test("an edit replaces the spec volume and keeps the others, while the old sandbox drains", async ({ project, sandbox }) => {
  const old = await project.holdSandbox();
  project.write({ version: "two\n" });
  assert.equal(await project.sh("cat /version /bosn/*/file"), "two\ncache\nshared");
  await project.ok(["gc", "--apply"]);
  assert.equal((await project.owned("container")).length, 2);
  await old.type("alive\n");
  assert.equal((await old.end()).stdout, "holding\nalive\n");
  assert.equal((await project.owned("container")).length, 1);
  assert.equal(await project.exists("container", sandbox), false);
});

test("a workspace that is deleted and made again is seen afresh", async ({ project }) => {
  Deno.removeSync(project.workspace, { recursive: true });
  project.write({ ...FULL_STACK, version: "two\n", fresh: "yes" });
  assert.equal(await project.sh("cat /repo/fresh"), "yes");
});

Deno.test("six commands from cold share one daemon, one build and one container", async () => {
  await using project = await Project.create(FULL_STACK);
  // Each waits for all six, so they can only finish if they run side by side.
  const meet = "touch /tmp/here-$$; until [ $(ls /tmp | wc -l) = 6 ]; do sleep 0.05; done; hostname";
  const hosts = await Promise.all(Array.from({ length: 6 }, () => project.sh(meet)));
  assert.equal(new Set(hosts).size, 1);
  assert.deepEqual((await project.json(["jobs"])).map(({ state }) => state), ["succeeded"]);
  assert.equal(Deno.readTextFileSync(`${project.state}/bosn.log`).match(/started:/g)?.length, 1);
});

Deno.test("a name that someone else holds is worked around, for good", async () => {
  await using project = await Project.create(FULL_STACK);
  const name = `bosn-m-${project.family}-shared`;
  await using volume = await bystander(project, "volume", name, ["volume", "create", name]);
  await project.sh("echo ours >/bosn/shared/file");
  const [sandbox] = await project.owned("container");
  await project.docker("rm", "-f", sandbox);
  await using container = await bystander(project, "container", sandbox, [
    "create",
    "--name",
    sandbox,
    project.engine.baseImage,
    "true",
  ]);

  assert.equal(await project.sh("cat /bosn/shared/file"), "ours");
  assert.deepEqual(await project.owned("container"), [`${sandbox}-${project.registryId.slice(0, 8)}`]);
  await project.ok(["done"]);
  await Promise.all([volume.assertSurvives(), container.assertSurvives()]);
  await project.docker("volume", "rm", name);
  assert.equal(await project.sh("cat /bosn/shared/file"), "ours");
});

Deno.test("mounts, tmpfs, env and the starting directory follow the manifest", async () => {
  const manifest = `\ufeff[stack.a]
image = "$BASE"
default = true
workdir = "/made/on/demand"
tmpfs = ["/scratch"]
env = { PYTHON = 3.10, ON = true, "odd.name" = "kept", TEXT = "$HOME 'x'" }
env_passthrough = ["SECRET", "UNSET"]
mounts.repo = { source = ".", destination = "/repo" }
mounts.conf = { source = "a dir, é", destination = "/etc/app", readonly = true }
[stack.b]
image = "$BASE"
mounts.lost = { source = "missing", destination = "/lost" }
`.replaceAll("\n", "\r\n");
  await using project = await Project.create({ "bosn.toml": manifest, "a dir, é/deep/file": "", "src/lib/file": "" });
  const env = { SECRET: "hunter2\n'$x'", OTHER: "private" };
  const seen = await project.ok(["run", "env"], { env });
  for (const line of ["PYTHON=3.10", "ON=true", "odd.name=kept", "TEXT=$HOME 'x'", `SECRET=${env.SECRET}`]) {
    assert.ok(seen.includes(`${line}\n`), line);
  }
  assert.doesNotMatch(seen, /OTHER|UNSET/);
  assert.equal(await project.sh('echo "[$SECRET]"'), "[]");
  assert.doesNotMatch(await project.docker("inspect", ...await project.owned("container")), /hunter2/);
  assert.equal((await project.bosn(["-rl", "hunter2", project.state], { program: "grep" })).stdout, "");

  assert.equal(await project.sh("cp /bin/busybox /scratch/true && /scratch/true && stat -f -c %T /scratch"), "tmpfs");
  assert.equal(await project.sh("touch /etc/app/x 2>/dev/null || echo read-only"), "read-only");
  assert.equal(await project.sh("pwd"), "/made/on/demand");
  assert.equal(await project.sh("pwd", { cwd: "src/lib" }), "/repo/src/lib");
  assert.equal(await project.sh("pwd", { cwd: "a dir, é/deep" }), "/etc/app/deep");
  assert.equal(await project.ok(["run", "--workdir", "/tmp", "pwd"], { cwd: "src" }), "/tmp\n");
  await project.fails("workdir.missing", ["run", "--workdir", "/nowhere", "pwd"]);
  await project.fails("mount.missing", ["run", "--stack", "b", "true"]);
  assert.equal(existsSync(project.path("missing")), false);
});

Deno.test("--image needs no manifest, and a mounted state directory stays hidden", async () => {
  await using project = await Project.create({ "sub/file": "text" });
  await project.git("init", "-q");
  const run = ["run", "--image", project.engine.baseImage, "--"];
  assert.equal(await project.ok([...run, "sh", "-c", "pwd; cat file"], { cwd: "sub" }), "/workspace/sub\ntext");
  await project.fails("manifest.missing", ["run", "true"]);
  await project.ok(["done"], { cwd: "sub" });
  assert.deepEqual(await project.owned("container"), []);
  assert.equal(await project.ok([...run, "ls", "-A", "state"], { cwd: ".." }), "");
});

Deno.test("an entrypoint is no obstacle, and an image with no shell gets a clear error", async () => {
  await using project = await Project.create({
    "bosn.toml": ["entry", "bare"].map((name) => `stack.${name} = { dockerfile = "${name}", family = "$FAMILY" }`).join(
      "\n",
    ),
    entry: 'FROM $BASE\nWORKDIR /srv\nUSER nobody\nENTRYPOINT ["false"]\nCMD ["x"]\n',
    bare: "FROM scratch\nCOPY bare /\n",
  });
  assert.equal(await project.ok(["run", "--stack", "entry", "sh", "-c", "pwd; whoami"]), "/srv\nnobody\n");
  assert.match((await project.fails("image.no_shell", ["run", "--stack", "bare", "true"])).message, /needs `sh`/);
});

Deno.test('user = "host" runs as the caller, with volumes and a home that it can write', async () => {
  await using project = await Project.create({
    "bosn.toml":
      'image = "$BASE"\nuser = "host"\nvolumes.pip = { scope = "stack", destination = "/home/bosn/.cache/pip" }\nvolumes.data = {}',
  });
  // Root has to become someone else to see a difference. A user namespace does so and keeps its access.
  const ids = Deno.uid() === 0 ? "4321:4321" : `${Deno.uid()}:${Deno.gid()}`;
  await project.ok(["ensure"]);
  const asCaller = Deno.uid() === 0 ? ["unshare", "--user", "--map-user=4321", "--map-group=4321"] : [];
  const script =
    "echo $(id -u):$(id -g); whoami >/dev/null && touch ~/a ~/.cache/b ~/.cache/pip/c /bosn/data/d && echo writable";
  assert.equal(
    await project.ok([...asCaller, BOSN, "run", "sh", "-c", script], { program: "env" }),
    `${ids}\nwritable\n`,
  );
  assert.equal(Deno.statSync(project.workspace).uid, Deno.uid());
});

Deno.test("git works in a linked worktree, and cannot damage the others from any", async () => {
  await installPackages(() => findPrograms("git").length === 0 ? ["git"] : []);
  // The host's own git, with its libraries, stands in for an image that has one.
  const hostDirectories = ["/usr", "/lib", "/lib64"].filter((path) => existsSync(path));
  const mounts = hostDirectories.map((path, index) =>
    `mounts.host${index} = { source = "${path}", destination = "${path}", readonly = true }`
  );
  await using project = await Project.create({ "bosn.toml": `image = "$BASE"\n${mounts.join("\n")}\n` });
  await project.addWorktrees("one", "two");

  const commit =
    "echo x >new && git add new && git -c user.name=T -c user.email=t@example.com commit -qm inside && git branch --show-current";
  assert.equal(await project.sh(commit, { cwd: "../one" }), "one");
  for (const cwd of ["../one", "."]) {
    await project.sh("git worktree prune 2>&1; git gc -q --prune=now 2>&1; true", { cwd });
    // What root made inside could not be deleted by anyone else.
    await project.sh('chown -R "$(stat -c %u:%g .)" "$(git rev-parse --git-common-dir)" 2>&1; true', { cwd });
  }
  assert.equal(await project.git("-C", "../one", "log", "-1", "--format=%s"), "inside\n");
  assert.equal(await project.git("-C", "../two", "status", "--porcelain"), "");
  assert.equal((await project.git("worktree", "list")).trim().split("\n").length, 3);
});
