import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { MIB } from "../../src/base/units.ts";
import { run } from "../../tools/engine/run.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { testsSharing } from "../support/declare.ts";
import { type DevEngine, sharedEngine, startPrivateEngine } from "../support/engine.ts";

const MODULE = import.meta.resolve("../../tools/engine/mod.ts");

async function assertBuildsWithBuildKit(engine: DevEngine) {
  const tag = `${engine.baseImage}-${crypto.randomUUID()}`;
  // The classic builder refuses --mount.
  await engine.docker(["build", "-t", tag, "-"], {
    stdin: `FROM ${engine.baseImage}\nRUN --mount=type=tmpfs,target=/scratch echo ${tag} >/built\n`,
  });
  assert.equal((await engine.docker(["run", "--rm", tag, "cat", "/built"])).stdout, `${tag}\n`);
  await engine.docker(["rmi", tag]);
}

/** Every process, mount, loop device, cgroup and file that bears the name of the engine with this data root. */
async function traces(dataRoot: string) {
  const script = `
    grep -ls -f - /proc/[0-9]*/cmdline /proc/[0-9]*/cgroup /proc/self/mounts /sys/block/loop*/loop/backing_file
    ls -d "$DIRECTORY" /sys/fs/cgroup/"$NAME"* /sys/fs/cgroup/*/"$NAME"*`;
  const directory = dirname(dataRoot);
  const name = directory.split("/").at(-1)!;
  const env = { NAME: name, DIRECTORY: directory };
  return (await run("sh", ["-c", script], { stdin: name, env, check: false })).stdout;
}

Deno.test("the base image has applets, users and a /tmp for everyone", async () => {
  const { docker, baseImage } = await sharedEngine();
  const { stdout } = await docker(["run", "--rm", "-i", "-u", "nobody", baseImage], {
    stdin: "/bin/id -un; /bin/stat -c %a /tmp",
  });
  assert.equal(stdout, "nobody\n1777\n");
});

Deno.test("docker throws on failure unless told not to, and always when out of time", async () => {
  const { docker } = await sharedEngine();
  await assert.rejects(docker(["no-such-command"]), /exited with/);
  assert.notEqual((await docker(["no-such-command"], { check: false })).code, 0);
  await assert.rejects(docker(["events"], { timeoutMs: 200, check: false }), /took over 200 ms/);
});

const test = testsSharing(async (held) => {
  const hidden = await Deno.makeTempDir();
  await Deno.writeTextFile(`${hidden}/file`, "");
  const engine = held.use(await startPrivateEngine({ diskBytes: 128 * MIB, hide: [hidden] }));
  const { docker, baseImage } = engine;
  const network = async () => {
    const [program, ...args] = engine.inNetwork(["readlink", "/proc/self/ns/net"]);
    return (await run(program!, args)).stdout.trim();
  };
  return { hidden, engine, docker, baseImage, network };
});

test("a private engine builds with BuildKit", async ({ engine }) => {
  await assertBuildsWithBuildKit(engine);
});

test("a private engine cannot see hidden directories", async ({ hidden, docker, baseImage }) => {
  assert.equal((await docker(["run", "--rm", "-v", `${hidden}:/hidden`, baseImage, "ls", "/hidden"])).stdout, "");
  assert.ok(existsSync(`${hidden}/file`));
});

test("a private engine starts containers that heed SIGINT and its kin", async ({ docker, baseImage }) => {
  const { stdout } = await docker(["run", "--rm", baseImage, "grep", "SigIgn", "/proc/self/status"]);
  assert.match(stdout, /^SigIgn:\s\w+0000$/m);
});

test("a private engine counts the bytes on its disk", async ({ engine, docker, baseImage }) => {
  const before = await engine.usedBytes();
  await docker(["run", "--rm", "-v", "kept:/v", baseImage, "dd", "if=/dev/zero", "of=/v/f", "bs=1M", "count=20"]);
  assert.equal(Math.round((await engine.usedBytes() - before) / MIB), 20);
});

for (const signal of ["SIGTERM", "SIGKILL"] as const) {
  test(`a private engine keeps its data and its network across ${signal}`, async ({ engine, docker, baseImage, network }) => {
    await docker(["run", "--rm", "-v", "kept:/v", baseImage, "touch", "/v/f"]);
    const before = await network();
    assert.notEqual(before, await Deno.readLink("/proc/self/ns/net"));
    await engine.stop(signal);
    assert.notEqual((await docker(["version"], { check: false })).code, 0);
    await engine.start();
    assert.equal(await Deno.readLink(`/proc/${engine.pid}/ns/net`), before);
    assert.equal((await docker(["run", "--rm", "-v", "kept:/v", baseImage, "ls", "/v"])).stdout, "f\n");
  });
}

test("a private engine leaves nothing behind, even when frozen with a paused container", async ({ engine, docker, baseImage }) => {
  await docker(["run", "-d", "--name", "paused", baseImage, "sleep", "600"]);
  await docker(["pause", "paused"]);
  Deno.kill(engine.pid, "SIGSTOP");
  assert.match(await traces(engine.dataRoot), /backing_file/);
  await engine[Symbol.asyncDispose]();
  await waitFor("every trace to go", async () => await traces(engine.dataRoot) === "", 10_000);
});

Deno.test("each kind of Docker has its version and its image store", async () => {
  const kinds = {
    containerd: /^28\..*containerd\.snapshotter/,
    classic: /^28\.\S+ overlay2/,
    oldest: /^20\.10\.\S+ overlay2/,
  };
  for (const [kind, pattern] of Object.entries(kinds)) {
    await using engine = await startPrivateEngine({ kind });
    assert.match(
      (await engine.docker(["info", "--format={{.ServerVersion}} {{.Driver}} {{.DriverStatus}}"])).stdout,
      pattern,
    );
  }
});

Deno.test("an engine that cannot start shows its log", async () => {
  await assert.rejects(startPrivateEngine({ diskBytes: 1 }), /did not start[^]*mkfs/);
});

for (const signal of ["SIGINT", "SIGKILL"] as const) {
  Deno.test(`nothing outlives an owner whose process group gets ${signal}`, async () => {
    const script = `
      const engine = await (await import("${MODULE}")).startPrivateEngine({ diskBytes: ${64 * MIB} });
      await engine.docker(["run", "-d", engine.baseImage, "sleep", "600"]);
      console.log(engine.dataRoot);
      await Deno.stdin.read(new Uint8Array(1));`;
    await using owner = new Deno.Command(Deno.execPath(), {
      args: ["eval", script],
      stdin: "piped",
      stdout: "piped",
      detached: true,
    }).spawn();
    const output = owner.stdout.pipeThrough(new TextDecoderStream()).getReader();
    const dataRoot = (await output.read()).value!.trim();
    assert.notEqual(await traces(dataRoot), "");
    Deno.kill(-owner.pid, signal);
    await waitFor("every trace to go", async () => await traces(dataRoot) === "");
    await Promise.all([output.cancel(), owner.stdin.close()]);
  });
}

Deno.test("a running engine is used, and left as it was found", async () => {
  await using running = await startPrivateEngine();
  const images = async () => (await running.docker(["images", "--all", "--format", "{{.Repository}}:{{.Tag}}"])).stdout;
  const script = `
    await using engine = await (await import("${MODULE}")).obtainEngine();
    await engine.docker(["run", "--rm", engine.baseImage, "true"]);
    console.log(engine.host);`;
  const { stdout } = await run(Deno.execPath(), ["eval", script], { env: { DOCKER_HOST: running.host } });
  assert.equal(stdout, `${running.host}\n`);
  assert.equal(await images(), `${running.baseImage}\n`);
});
