// All that bosn can do with no engine, in a form that runs on every system and against TEST_BOSN.
import assert from "node:assert/strict";
import { join, resolve } from "node:path";
import { decode } from "../../src/base/text.ts";
import { VERSION } from "../../src/base/version.ts";
import { selfCommand } from "../../src/base/platform/self.ts";

const given = Deno.env.get("TEST_BOSN");
const [program, ...leading] = selfCommand({
  compiled: !!given,
  executable: given ? resolve(given) : Deno.execPath(),
  root: resolve(import.meta.dirname!, "../.."),
}, []);

Deno.test("on this system, bosn reads a project, starts its daemon, finds no engine and stops", async () => {
  const root = Deno.realPathSync(Deno.makeTempDirSync({ prefix: "a é " }));
  const cwd = join(root, "app");
  Deno.mkdirSync(cwd);
  Deno.writeTextFileSync(join(cwd, "Dockerfile"), "FROM alpine:3.20\r\nCOPY . /\r\n");
  const env = {
    BOSN_STATE_DIR: join(root, "state"),
    BOSN_CONFIG: join(root, "policy.toml"),
    BOSN_ENGINE: "docker",
    BOSN_INSIDE: "",
    DOCKER_HOST: Deno.build.os === "windows" ? `npipe:////./pipe/bosn-none-${Deno.pid}` : `unix://${root}/none`,
  };
  const bosn = async (...args: string[]) => {
    const { stdout, stderr } = await new Deno.Command(program, { args: [...leading, "--json", ...args], cwd, env })
      .output();
    assert.ok(stdout.length > 0, decode(stderr));
    return JSON.parse(decode(stdout));
  };

  assert.equal((await bosn("--version")).version, VERSION);
  assert.equal((await bosn("init")).ok, true);
  try {
    assert.equal((await bosn("run", "true")).code, "engine.unreachable");
    assert.equal(Object.keys((await bosn("tasks")).stacks).length, 1);
    const { checks } = await bosn("doctor");
    assert.deepEqual(checks.filter(({ level }) => level === "fail").map(({ check }) => check), ["engine"]);
  } finally {
    assert.equal((await bosn("__daemon", "--stop")).stopped, true);
  }
  Deno.removeSync(cwd, { recursive: true });
});
