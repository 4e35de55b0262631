import assert from "node:assert/strict";
import { isOpenToOthers } from "../../src/base/platform/root_files.ts";
import { sliceByAge } from "../../src/cleanup/buildcache/builders.ts";
import { productOf } from "../../src/cleanup/disk/location.ts";
import { advisories } from "../../src/cleanup/gc/advisories.ts";
import { resolvePolicy } from "../../src/config/policy/policy.ts";
import { keepMatcher } from "../../src/model/keep.ts";
import { EventUses } from "../../src/store/outside/event_uses.ts";

const policyOf = (text: string) => resolvePolicy({ path: "config.toml", text }, [], 2).values;

Deno.test("`keep` matches names, tags, projects and labels", () => {
  const image = { kind: "image", names: ["postgres:16", "ghcr.io/me/app:1"], labels: { team: "data" } };
  const container = { kind: "container", names: ["shop-db-1"], labels: { "com.docker.compose.project": "shop" } };
  const matching = (pattern: string) =>
    [image, container].filter(keepMatcher([pattern])).map(({ kind }) => kind).join();
  for (
    const pattern of [
      "postgres",
      "postgres:1*",
      "docker.io/library/postgres:16",
      "*/app",
      "label:team",
      "label:team=d*",
    ]
  ) {
    assert.equal(matching(pattern), "image", pattern);
  }
  for (const pattern of ["shop", "*-db-*"]) assert.equal(matching(pattern), "container", pattern);
  for (const pattern of ["postgres:15", "post", "label:team=web", "shop.db.1"]) {
    assert.equal(matching(pattern), "", pattern);
  }
});

Deno.test("a regular expression in `keep` is refused, since it would keep nothing", () => {
  assert.deepEqual(policyOf('keep = "a, b*"').keep, ["a", "b*"]);
  assert.throws(() => policyOf('keep = ["^postgres:.+$"]'), /cannot hold/);
});

Deno.test('`manage = "engine"` covers all build cache, unless the policy says otherwise', () => {
  assert.equal(policyOf('manage = "engine"').build_cache, "all");
  assert.equal(policyOf('manage = "engine"\nbuild_cache = "off"').build_cache, "off");
});

Deno.test("health checks and bosn's own helpers are not use", async () => {
  const helper = { "com.zackees.bosn.trash": "id", "image": "base" };
  const events = new EventUses();
  for (
    const [type, action, id, attributes] of [
      ["container", "exec_start: pg_isready", "db", { image: "postgres" }],
      ["container", "create", "helper", helper],
      ["volume", "mount", "packed", { container: "helper" }],
      ["container", "die", "helper", helper],
      ["container", "start", "job", { image: "node" }],
      ["volume", "mount", "cache", { container: "job" }],
      ["image", "delete", "gone", {}],
    ]
  ) events.add({ type, action, id, attributes }, 1);
  const uses = await events.take({
    image: (name) => Promise.resolve({ id: name }),
    container: () => Promise.resolve(),
  });
  assert.deepEqual([...uses.keys()].sort(), ["container:job", "image:node", "volume:cache"]);
});

Deno.test("a builder's record is as young as the youngest that was made from it", () => {
  const record = (id, lastUsedAt, parents = [], inUse = false) => ({ id, lastUsedAt, parents, inUse, bytes: 10 });
  const records = [
    record("base", 1),
    record("old", 2, ["base"]),
    record("new", 9, ["base"]),
    record("busy", 0, [], true),
  ];
  assert.deepEqual(sliceByAge(records), [{ bytes: 10, lastUsedAt: 2 }, { bytes: 20, lastUsedAt: 9 }]);
});

Deno.test("when only a VM's host is short, the advisory has that product's steps", () => {
  const rows = [
    [{ os: "darwin", env: {} }, "Docker Desktop", "docker-desktop", /desktop-reclaim-space/],
    [{ os: "linux", env: { WSL_DISTRO_NAME: "Ubuntu" } }, "Docker Desktop", "docker-desktop", /Optimize-VHD/],
    [{ os: "darwin", env: {} }, "Ubuntu 24.04", "colima", /colima ssh/],
    [{ os: "darwin", env: {} }, "Alpine", "lima-rancher-desktop", /rdctl/],
    [{ os: "darwin", env: {} }, "Debian", "box", /`fstrim -a` in the VM/],
  ];
  for (const [host, operatingSystem, hostname, steps] of rows) {
    const [engine, short] = [{ freeBytes: 1e12, totalBytes: 1e12 }, { freeBytes: 5e9, totalBytes: 1e12 }];
    const space = { engine, host: short, product: productOf(host, { operatingSystem, hostname }, false) };
    assert.match(advisories({ count: 0, bytes: 0, space }, policyOf(""), []).join(), steps);
  }
});

Deno.test("a file is open to others if they own it, or may write it or its directory", () => {
  const rows = [
    [{ uid: 0, gid: 0, mode: 0o775 }, false],
    [{ uid: 1000, gid: 0, mode: 0o555 }, true],
    [{ uid: 0, gid: 50, mode: 0o775 }, true],
    [{ uid: 0, gid: 0, mode: 0o646 }, true],
    [{ uid: 0, gid: 0, mode: 0o1777, isDirectory: true }, false],
  ];
  for (const [info, expected] of rows) assert.equal(isOpenToOthers(info, true), expected, JSON.stringify(info));
});
