import assert from "node:assert/strict";
import { engineCandidates } from "../../src/engine/discovery.ts";
import type { Host } from "../../src/base/platform/host.ts";
import { describeAddress } from "../../src/base/platform/socket.ts";

function tried(env: Host["env"], change: Partial<Host> = {}): string[] {
  const host: Host = { os: "linux", uid: 1000, gid: 1000, env: { HOME: "/no/home", ...env }, ...change };
  return engineCandidates(host).map(({ address }) => describeAddress(address).replace("unix://", ""));
}

const PODMAN = { BOSN_ENGINE: "podman" };
const ROOTLESS = "/run/user/1000/podman/podman.sock";

const firsts: [name: string, env: Host["env"], change: Partial<Host>, first: string][] = [
  ["a user's own service", {}, {}, ROOTLESS],
  ["the runtime directory", { XDG_RUNTIME_DIR: "/r" }, {}, "/r/podman/podman.sock"],
  ["the system's service for root", {}, { uid: 0 }, "/run/podman/podman.sock"],
  ["the machine on macOS", { TMPDIR: "/T/" }, { os: "darwin" }, "/T/podman/podman-machine-default-api.sock"],
  ["not DOCKER_HOST", { DOCKER_HOST: "unix:///d.sock" }, {}, ROOTLESS],
];
for (const [name, env, change, first] of firsts) {
  Deno.test(`Podman is looked for: ${name}`, () => {
    const all = tried({ ...PODMAN, ...env }, change);
    assert.equal(all[0], first);
    assert.ok(all.every((path) => path.includes("podman")));
  });
}

Deno.test("CONTAINER_HOST is the only Podman tried, and must be one that bosn can use", () => {
  assert.deepEqual(tried({ ...PODMAN, CONTAINER_HOST: "unix:///p.sock" }), ["/p.sock"]);
  assert.throws(() => tried({ ...PODMAN, CONTAINER_HOST: "ssh://me@far.invalid" }), { code: "engine.unsupported" });
});

Deno.test("with no choice, Podman comes after Docker", () => {
  const docker = tried({ BOSN_ENGINE: "docker" });
  assert.ok(!docker.join().includes("podman"));
  assert.deepEqual(tried({}), [...docker, ...tried(PODMAN)]);
  assert.deepEqual(tried({ CONTAINER_HOST: "unix:///p.sock" }), [...docker, "/p.sock"]);
  assert.deepEqual(tried({ CONTAINER_HOST: "ssh://me@far.invalid" }), docker);
  assert.deepEqual(tried({ DOCKER_HOST: "unix:///d.sock", CONTAINER_HOST: "unix:///p.sock" }), ["/d.sock"]);
  assert.throws(() => tried({ BOSN_ENGINE: "lxc" }), { code: "parse.invalid" });
});
