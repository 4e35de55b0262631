import assert from "node:assert/strict";
import { run } from "../../tools/engine/run.ts";
import { startPrivateEngine } from "../support/engine.ts";
import { Project, waitFor } from "../support/project.ts";

/** The disk guard starts a probe whenever the machine's free space is falling, as other tests can make it. */
async function containersButProbes(project: Project) {
  return (await project.owned("container")).filter((name) => !name.startsWith("bosn.probe-"));
}

const manifest = (keys: string) => ({ "bosn.toml": `image = "$BASE"\n${keys}\n` });
const STAMP = "cat /proc/sys/kernel/random/uuid";

Deno.test("image_setup runs once per machine, as root, without the worktree or its secrets", async () => {
  const keys =
    `user = "nobody"\nenv_passthrough = ["SECRET"]\nimage_setup = ["${STAMP} >/stamp", "{ whoami; ls /workspace; env; } >/seen 2>&1; true"]`;
  await using project = await Project.create(manifest(keys));
  await project.addWorktrees("second");
  const env = { SECRET: "hunter2" };
  const stamp = (cwd = ".") => project.sh("cat /stamp", { cwd, env });
  const [first, second] = await Promise.all([stamp(), stamp("../second")]);
  assert.equal(first, second);
  assert.deepEqual((await project.json(["jobs"])).map(({ kind }) => kind), ["pack"]);
  const seen = await project.sh("whoami; cat /seen");
  assert.match(seen, /^nobody\nroot\nls: \/workspace: No such file/);
  assert.doesNotMatch(seen + await project.docker("inspect", ...await project.owned("image")), /hunter2/);

  project.write(manifest(`${keys}\nsetup = "true"`));
  assert.equal(await stamp(), first);
  const stamps = [first];
  for (
    const key of [
      "env.A = 1",
      'mounts.m = { source = ".", destination = "/m" }',
      'start = "sleep 999"',
      'ready = "true"',
    ]
  ) {
    project.write(manifest(`${keys}\n${key}`));
    stamps.push(await stamp());
  }
  await project.ok(["up", "--rebuild"]);
  assert.equal(new Set([...stamps, await stamp()]).size, 6);
  const report = await project.ok(["gc", "--apply", "--packs-keep-last=2", "--json"]);
  const packs = await project.owned("image");
  assert.equal(packs.length, 3, `the last two, and the one that the second worktree runs: ${packs}\n${report}`);

  project.write(manifest(`image_setup = "${STAMP} >>/stamp"`));
  const short = await project.bosn(["run", "--min-free-gb=1e9", "cat", "/stamp"]);
  assert.match(short.stderr, /not packing: .* under min_free_gb/);
  await project.ok(["__daemon", "--stop"]);
  assert.equal(await project.ok(["run", "--min-free-gb=1e9", "cat", "/stamp"]), short.stdout);

  project.write(manifest('image_setup = ["echo the cause; exit 3", "echo never"]'));
  assert.match((await project.fails("image_setup.failed", ["up"])).message, /exited with 3\.\n.*the cause$/);
  const containers = await containersButProbes(project);
  assert.equal(containers.length, 2, `one sandbox for each worktree, and no helper: ${containers}`);
});

Deno.test("setup runs again exactly when it has cause", async () => {
  const keys = 'volumes = { deps.scope = "stack", unused.scope = "stack" }\nsetup_inputs = ["lock", "*.txt"]';
  await using project = await Project.create({
    ...manifest(`${keys}\nsetup = "cp lock /bosn/deps; ! cat broken"`),
    lock: "1",
    "sub/file": "",
  });
  const cause = async () => {
    const { code, stdout, stderr } = await project.bosn(["run", "cat", "/bosn/deps/lock"], { cwd: "sub" });
    assert.deepEqual([code, stdout], [0, Deno.readTextFileSync(project.path("lock"))], stderr);
    return /^setting up default: (.*)/m.exec(stderr)?.[1];
  };
  const evict = async (name: string) => {
    await project.docker("rm", "-f", ...await project.owned("container"));
    await project.docker("volume", "rm", (await project.owned("volume")).find((volume) => volume.endsWith(name))!);
  };
  assert.equal(await cause(), "first time in this worktree");
  await evict("unused");
  assert.equal(await cause(), undefined);
  await evict("deps");
  assert.equal(await cause(), "the volume at /bosn/deps is a new one");
  project.write({ "new.txt": "" });
  assert.equal(await cause(), "new.txt changed");
  project.write({ lock: "2", broken: "the cause\n" });
  assert.match((await project.fails("setup.failed", ["run", "true"])).message, /\| the cause$/);
  Deno.removeSync(project.path("broken"));
  assert.equal(await cause(), "it did not finish last time");
  project.write(manifest(`${keys}\nsetup = "cp lock /bosn/deps"`));
  assert.equal(await cause(), "its commands changed");
});

Deno.test("services restart, keep bounded logs, hold commands until ready, and never share a volume", async () => {
  const service =
    "echo start >>/bosn/db/history; trap 'echo stop >>/bosn/db/history; exit' TERM; seq 5000; touch /up; while :; do sleep 1 & wait; done";
  await using project = await Project.create(manifest(`isolation = "session"\nvolumes.db.scope = "stack"
start = ["test -e /crashed || { touch /crashed; exit 1; }; ${service}", "sleep 9000 >/dev/null 2>&1 &"]\nready = "test -e /up"`));
  project.env.BOSN_SESSION_ID = "first";
  assert.equal(await project.sh("cat /bosn/db/history"), "start");
  const { services } = await project.json(["logs", "--tail=1000"]);
  assert.deepEqual(services.map(({ running, restarts, lines }) => [running, restarts, lines.length, lines.at(-1)]), [[
    true,
    1,
    1000,
    "5000",
  ], [true, 0, 0, undefined]]);
  await project.fails("start.conflict", ["up", "--session=second"]);
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=1"]);

  project.append("bosn.toml", "env.ROLL = 1");
  assert.equal(await project.sh("cat /bosn/db/history"), "start\nstop\nstart");
  await project.killDaemon();
  await project.fails("start.conflict", ["up", "--session=second"]);
  await project.ok(["down"]);
  await project.ok(["up", "--session=second"]);

  project.write(manifest('start = "echo the cause; exit 2"\nready = "false"'));
  assert.match((await project.fails("start.failed", ["up"])).message, /the cause/);
  project.write(manifest('start = "echo listening; sleep 999"\nready = "echo not yet; false"\nready_timeout = "2s"'));
  assert.match((await project.fails("ready.timeout", ["run", "true"])).message, /not yet[^]*listening/);
});

Deno.test("ports are on loopback: automatic ones never collide, and a fixed one is taken once", async () => {
  await using engine = await startPrivateEngine();
  const server = (port: string) =>
    manifest(`start = "httpd -f -p 3000"\nready = "wget -qO- 127.0.0.1:3000/name"\nports = ["${port}"]`);
  await using project = await Project.create({}, { engine });
  const fetchName = async (port: number) => {
    const [program, ...args] = engine.inNetwork(["busybox", "wget", "-qO-", `127.0.0.1:${port}/name`]);
    return (await run(program, args)).stdout;
  };
  await Promise.all(Array.from({ length: 10 }, async (_, index) => {
    project.write({ ...server("auto:3000"), name: `${index}` }, `${index}`);
    const { ports: [{ host, container }] } = await project.json(["up"], { cwd: `${index}` });
    assert.deepEqual([await fetchName(host), container], [`${index}`, 3000]);
  }));
  assert.doesNotMatch(await project.docker("ps", "--format={{.Ports}}"), /0\.0\.0\.0|::/);

  for (const cwd of ["0", "1"]) project.write(server("8080:3000"), cwd);
  const old = await project.holdSandbox({ cwd: "0" });
  assert.match((await project.fails("port.taken", ["up"], { cwd: "1" })).message, /8080/);
  project.append("0/bosn.toml", "env.ROLL = 1");
  const rolling = project.spawn(["up"], { cwd: "0" });
  await rolling.prints(/waiting for the commands in the old sandbox/);
  await old.end();
  assert.match((await rolling.end()).stdout, /running on 127.0.0.1:8080->3000/);
  assert.equal(await fetchName(8080), "0");
});

Deno.test("a named pack starts any worktree, and outlives its workspace and every collection", async () => {
  const stack = {
    "bosn.toml": 'dockerfile = "Dockerfile"\nfamily = "$FAMILY"\nimage_setup = "true"',
    Dockerfile: "FROM $BASE\nWORKDIR /srv\nRUN touch built",
  };
  await using project = await Project.create(manifest(""));
  project.write(stack, "../saver");
  const saver = { cwd: "../saver" };
  await project.fails("sandbox.missing", ["pack", "save", "base"], saver);
  await project.sh("head -c 3000000 /dev/urandom >by-hand", saver);
  await project.ok(["pack", "save", "base"], saver);
  await project.ok(["done"], saver);
  Deno.removeSync(project.path("../saver"), { recursive: true });
  await project.ok(["gc", "--apply", "--all", "--shared-cache-ceiling=1", "--warm-volume-ttl=0.001"]);
  const { packs } = await project.json(["pack", "ls"]);
  assert.ok(
    packs[0].name === "base" && packs[0].bytes >= 3e6 && (await project.json(["status"])).managed_bytes >= 3e6,
    JSON.stringify(packs),
  );

  assert.match((await project.fails("pack.unknown", ["pack", "use", "bsae"])).next, /"base"/);
  await project.ok(["pack", "use", "base"]);
  project.append("bosn.toml", "env.EDITED = 1");
  await project.ok(["gc", "--apply", "--container-remove=0.001"]);
  assert.equal(await project.sh("echo $EDITED; ls"), "1\nbuilt\nby-hand");
  assert.equal((await project.json(["pack", "rm", "base"])).used_by.length, 1);
  assert.deepEqual([(await project.json(["pack", "ls"])).packs, await project.sh("ls /srv")], [[], "built\nby-hand"]);
  await project.ok(["up", "--rebuild"]);
  assert.equal(await project.sh("ls /srv 2>/dev/null; pwd"), "/workspace");
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await project.owned("image"), []);
});

Deno.test("forks copy files and volumes, start their own services, and go with their parent", async () => {
  await using project = await Project.create(
    manifest(`family = "$FAMILY"\nvolumes = { db.scope = "stack", shared.scope = "machine" }
setup = "echo ran >>setups"\nstart = "hostname >>/bosn/db/hosts; touch /scratch/up; sleep 999"\nready = "test -e /scratch/up"\ntmpfs = "/scratch"`),
  );
  const parent = await project.sh("echo parent >/layer; chown 5:6 /bosn/db; hostname");
  const { sandboxes: [one, two], memory_copied } = await project.json(["fork", "--count=2"]);
  assert.equal(memory_copied, false);
  const inFork = async ({ scope }, line: string) =>
    (await project.ok(["run", "--scope", scope, "sh", "-c", line], { cwd: ".." })).trim();
  const own = await inFork(one, "echo one >>/layer; echo one >/bosn/shared/note; hostname");
  assert.equal(
    await inFork(one, "cat /layer /bosn/db/hosts; stat -c %u:%g /bosn/db"),
    `parent\none\n${parent}\n${own}\n5:6`,
  );
  assert.equal(await inFork(two, "cat /layer /bosn/shared/note"), "parent\none");
  assert.equal(await project.sh("cat /layer /bosn/db/hosts setups"), `parent\n${parent}\nran`);

  await project.ok(["done", "--scope", two.scope]);
  assert.deepEqual([(await containersButProbes(project)).length, (await project.owned("volume")).length], [2, 3]);
  await project.ok(["down"]);
  // The guard's probe may run on the forks' image for a moment, and then a later pass takes that image.
  await waitFor("the forks' image to go", async () => {
    await project.ok(["gc", "--all", "--apply"]);
    return (await project.owned("image")).length === 0;
  });
  assert.deepEqual([await containersButProbes(project), (await project.owned("volume")).length], [[], 2]);
  await project.fails("scope.unknown", ["up", "--scope", one.scope]);
});
