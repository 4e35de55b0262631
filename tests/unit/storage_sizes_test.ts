import assert from "node:assert/strict";
import * as fc from "fast-check";
import { parse } from "valibot";
import { chainsOf, chargeLayers, layersOf } from "../../src/cleanup/disk/layers.ts";
import { locate } from "../../src/cleanup/disk/location.ts";
import { parseStat } from "../../src/cleanup/disk/space_shell.ts";
import { EngineRefusal } from "../../src/engine/api.ts";
import { readDiskUsage } from "../../src/engine/disk_usage.ts";

const linux = { os: "linux", env: { HOME: "/home/u" }, uid: 1000, gid: 1000 };
const local = {
  transport: "unix",
  dataRoot: "/data",
  hostname: "box",
  ownHostname: "box",
  operatingSystem: "Debian",
  seesDataRoot: true,
  containerdStore: false,
  containerdRoot: "/containerd",
};
const wsl = { env: { WSL_DISTRO_NAME: "Ubuntu" } };

const locations = [
  ["a local engine", {}, {}, ["local", ["/data"], undefined]],
  ["the containerd store", {}, { containerdStore: true }, ["local", ["/data", "/containerd"], undefined]],
  ["an engine inside WSL", wsl, {}, ["local", ["/data"], "/mnt/c"]],
  ["macOS", { os: "darwin" }, {}, ["other-system", [], "/home/u"]],
  ["Docker Desktop from WSL", wsl, { operatingSystem: "Docker Desktop" }, ["virtual-machine", [], "/mnt/c"]],
  ["Colima on Linux", {}, { hostname: "colima" }, ["other-hostname", [], "/home/u"]],
  ["TCP", {}, { transport: "tcp" }, ["network", [], "/home/u"]],
  ["another mount namespace", {}, { seesDataRoot: false }, ["hidden", [], "/home/u"]],
];
for (const [name, host, facts, expected] of locations) {
  Deno.test(`where free space is read with ${name}`, () => {
    const { reason, dataPaths, hostPath } = locate({ ...linux, ...host }, { ...local, ...facts });
    assert.deepEqual([reason, dataPaths, hostPath], expected);
  });
}

Deno.test("stat's output is read, and its absence is not taken for a full disk", () => {
  const space = { totalBytes: 102_400, freeBytes: 30_720 };
  assert.deepEqual(parseStat("1024 100 30 50 20\r\n"), { ...space, inodes: { total: 50, free: 20 } });
  assert.deepEqual(parseStat("1024 100 30 0 0\n"), space);
  assert.equal(parseStat('exec: "stat": executable file not found in $PATH'), undefined);
});

Deno.test("history entries that made no layer are skipped", () => {
  const history = [["ADD root", 9], ["ENV A=1", 0], ["WORKDIR /", 0], ["RUN true", 0], ["COPY a /", 4], ["CMD x", 0]];
  const layers = layersOf(["a", "b", "c"], history.map(([instruction, bytes]) => ({ instruction, bytes })));
  assert.deepEqual(layers.map(({ bytes }) => bytes), [9, 0, 4]);
});

Deno.test("each layer that nobody else has is charged once, to the last of our images to use it", () => {
  const chains = fc.array(fc.constantFrom("a", "b"), { maxLength: 4 }).map(chainsOf);
  fc.assert(
    fc.property(fc.array(chains), chains, (ours, theirs) => {
      const images = ours.map((own, n) => ({ key: `${n}`, lastUsedAt: n, layers: own.map((chain) => ({ chain })) }));
      const charged = [...chargeLayers(images, theirs)].flatMap(([key, own]) => own.map(({ chain }) => [chain, key]));
      const expected = [...new Set(ours.flat()).difference(new Set(theirs))]
        .map((chain) => [chain, `${ours.findLastIndex((own) => own.includes(chain))}`]);
      assert.deepEqual(charged.sort(), expected.sort());
    }),
    { seed: 20_251 },
  );
});

Deno.test("a busy df is asked again, and a size that it does not know stays unknown", async () => {
  let calls = 0;
  const api = {
    json(call, schema) {
      if (++calls < 3) throw new EngineRefusal(500, "a disk usage operation is already running", call);
      return parse(schema, {
        Images: null,
        Volumes: [{ Name: "v", UsageData: { Size: -1 } }],
      });
    },
  };
  const { volumes } = await readDiskUsage(api, { sleep: () => Promise.resolve() }, "volume");
  assert.equal(volumes.get("v"), null);
});
