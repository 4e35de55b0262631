import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { MINUTE } from "../../src/base/clock.ts";
import { namesIn } from "../../src/base/platform/files.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";
import { testIf } from "../support/declare.ts";
import { sharedEngine } from "../support/engine.ts";
import manifest from "../../package.json" with { type: "json" };

const ROOT = resolve(import.meta.dirname!, "../..");
const SLOW = { timeoutMs: 5 * MINUTE };

async function write(directory: string, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) {
    await Deno.mkdir(dirname(`${directory}/${name}`), { recursive: true });
    await Deno.writeTextFile(`${directory}/${name}`, text);
  }
  return directory;
}

async function listing(directory: string) {
  return (await run("find", [directory, "-type", "f", "-exec", "cksum", "{}", "+", "-o", "-print"])).stdout;
}

/** A PATH with a few system programs and no Deno, wherever this machine keeps its own. */
async function pathWithoutDeno(scratch: string) {
  await Deno.mkdir(`${scratch}/path`);
  for (const name of ["readlink", "sh", "git", "ps"]) {
    await Deno.symlink(findPrograms(name)[0]!, `${scratch}/path/${name}`);
  }
  return `${scratch}/path`;
}

async function packed(scratch: string) {
  const { stdout } = await run("npm", ["pack", "--silent", "--pack-destination", scratch], { cwd: ROOT, ...SLOW });
  return `${scratch}/${stdout.trim()}`;
}

async function gitUrl(scratch: string) {
  const repository = `${scratch}/repository`;
  await run("git", ["init", "--quiet", repository]);
  const git = (...args: string[]) =>
    run("git", [`--git-dir=${repository}/.git`, `--work-tree=${ROOT}`, ...args], { cwd: ROOT });
  await git("add", ".");
  await git("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--no-gpg-sign", "-m", "Working tree");
  return `git+${pathToFileURL(repository)}`;
}

for (const [route, source] of [["npm pack", packed], ["a git URL", gitUrl]] as const) {
  testIf(
    { isRepeat: source === gitUrl },
    `installed from ${route}, bosn works without Deno inside another project`,
    async () => {
      const engine = await sharedEngine();
      const scratch = await Deno.makeTempDir();
      const prefix = `${scratch}/my prefix`;
      await run("npm", ["install", "--global", "--prefix", prefix, "--no-audit", await source(scratch)], {
        cwd: scratch,
        ...SLOW,
      });
      const project = await write(`${scratch}/my project`, {
        "bosn.toml": 'image = "x"\n',
        "package.json": '{ "type": "commonjs", "dependencies": { "valibot": "0.1.0" } }',
        "deno.json": '{ "nodeModulesDir": "auto", "imports": { "smol-toml": "./missing.ts" } }',
      });
      const env = {
        PATH: await pathWithoutDeno(scratch),
        DENO_DIR: `${scratch}/deno`,
        // Nothing listens there, as on a host with no network.
        NPM_CONFIG_REGISTRY: "http://127.0.0.1:1/",
        BOSN_STATE_DIR: `${scratch}/state`,
        DOCKER_HOST: engine.host,
      };
      const bosn = (...args: string[]) => run(`${prefix}/bin/bosn`, args, { cwd: project, env, ...SLOW });
      const before = [await listing(prefix), await listing(project)];

      assert.deepEqual(await bosn("--version"), { code: 0, stdout: `${manifest.version}\n`, stderr: "" });
      const [deno] = namesIn(`${prefix}/lib/node_modules/bosn/node_modules/@deno`);
      const root = `${prefix}/lib/node_modules/bosn`;
      const loadAll = readdirSync(`${root}/src`, { recursive: true }).filter((path) =>
        path.endsWith(".ts") && !path.includes("windows")
      )
        .map((path) => `await import(${JSON.stringify(resolve(root, "src", path))});`).join("\n");
      const flags = ["--no-config", "--unstable-detect-cjs", `--import-map=${root}/npm/nested.json`];
      await run(`${root}/node_modules/@deno/${deno}/deno`, ["eval", ...flags, loadAll], { env });
      const tasks = await bosn("tasks", "--json");
      assert.deepEqual([JSON.parse(tasks.stdout).ok, tasks.stderr], [true, ""]);
      try {
        assert.equal((await bosn("run", "--image", engine.baseImage, "--", "echo", "hi")).stdout, "hi\n");
        // The engine may be the developer's own, so the container must not stay.
        await bosn("done");
        await bosn("gc", "--apply");
      } finally {
        await bosn("__daemon", "--stop");
      }
      assert.deepEqual([await listing(prefix), await listing(project)], before);
    },
  );
}

/** The real launcher in front of a program that reports what reached it. */
async function launcherWithProbe() {
  const root = await write(await Deno.makeTempDir({ prefix: "a checkout " }), {
    "deno.json": "{}",
    "main.ts": "console.log(JSON.stringify({ args: Deno.args, env: Deno.env.toObject() }));",
    "bin/bosn": await Deno.readTextFile(`${ROOT}/bin/bosn`),
  });
  await Deno.chmod(`${root}/bin/bosn`, 0o755);
  await Deno.symlink("bin/bosn", `${root}/link`);
  return root;
}

Deno.test("the launcher passes arguments unchanged, however it is called", async () => {
  const root = await launcherWithProbe();
  const args = ["--", "", "a b", "*", "--help", "--", "$HOME", "-A"];
  const calls = [["/", `${root}/bin/bosn`], ["/", `${root}/link`], [root, "bin/bosn"], [`${root}/bin`, "bosn"]];
  for (const [cwd, script] of calls) {
    assert.deepEqual(JSON.parse((await run("sh", [script!, ...args], { cwd })).stdout).args, args);
  }
  assert.ok(!existsSync(`${root}/deno.lock`));
});

Deno.test("the launcher leaves the environment as a shell would", async () => {
  const root = await launcherWithProbe();
  const environment = async (...args: string[]) => {
    const { _, SHLVL: _level, ...env } = JSON.parse((await run("sh", args, { cwd: root })).stdout).env;
    return env;
  };
  assert.deepEqual(await environment("link"), await environment("-c", "exec deno run -A main.ts"));
});

Deno.test("the launcher says so when there is no Deno", async () => {
  const root = await launcherWithProbe();
  const { code, stderr } = await run(`${root}/bin/bosn`, [], { env: { PATH: root }, check: false });
  assert.equal(code, 127);
  assert.match(stderr, /Deno was not found/);
});
