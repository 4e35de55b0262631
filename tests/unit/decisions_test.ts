// The smaller pure decisions, a table each.
import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { VERSION } from "../../src/base/version.ts";
import { LOG_LIMIT_BYTES, logTo } from "../../src/daemon/log.ts";
import { waitAfter } from "../../src/daemon/maintenance.ts";
import { noticingJumps } from "../../src/daemon/steady_clock.ts";
import { pathsToOwn } from "../../src/sandbox/exec/user.ts";
import { startDirectory } from "../../src/sandbox/exec/workdir.ts";
import { alarmFor, nextLookMs } from "../../src/cleanup/guard/disk_guard.ts";
import { pinName, pinnedVolume, volumeName } from "../../src/model/names.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";
import { hasLapsed } from "../../src/store/registry/leases.ts";
import { isGone, locate } from "../../src/store/scope/workspace.ts";

Deno.test("the package and the program have one version", () => {
  assert.equal(JSON.parse(Deno.readTextFileSync(new URL("../../package.json", import.meta.url))).version, VERSION);
});

Deno.test("volume names are those that Python bosn's users have", () => {
  const name = (scope: string, family?: string) =>
    volumeName({ name: "test", family }, { name: "v", scope }, "/home/dev/app", `sha256:${"ab".repeat(32)}`);
  assert.deepEqual([name("machine"), name("machine", "rust"), name("stack"), name("spec")], [
    "bosn-m-test-v",
    "bosn-m-rust-v",
    "bosn-s-test-720d8948da-v",
    "bosn-g-test-720d8948da-abababababab-v",
  ]);
  const pin = pinName("bosn-m-a.pin-0123abcd", "/w", "s");
  assert.deepEqual([pin, `${pin}-0123abcd`, "bosn-m-a.pin"].map(pinnedVolume), [
    "bosn-m-a.pin-0123abcd",
    "bosn-m-a.pin-0123abcd",
    undefined,
  ]);
});

Deno.test("a command starts where the precedence says", () => {
  const all = {
    workspace: "/w",
    cwd: "/w/src",
    flag: "/flag",
    stackWorkdir: "/stack",
    imageWorkdir: "/image",
    binds: [{ source: "/w", target: "/repo" }],
    covers: ["/repo/target"],
  };
  const cases = [
    [{}, "/flag"],
    [{ flag: "lib" }, "/repo/src/lib"],
    [{ flag: undefined }, "/repo/src"],
    [{ flag: undefined, cwd: "/w" }, "/stack"],
    [{ flag: undefined, cwd: "/w/target/debug" }, "/stack"],
    [{ flag: undefined, cwd: "/w2/src" }, "/stack"],
    [{ flag: undefined, cwd: undefined, stackWorkdir: undefined }, "/image"],
    [{ flag: undefined, cwd: undefined, stackWorkdir: undefined, imageWorkdir: "" }, "/repo"],
    [{ flag: undefined, stackWorkdir: undefined, imageWorkdir: "", binds: [] }, "/"],
  ] as const;
  for (const [change, want] of cases) assert.equal(startDirectory({ ...all, ...change }).path, want);
});

Deno.test("no host file changes owner when volumes are handed to a user", () => {
  const user = { id: "5:5", home: "/home/bosn" };
  assert.deepEqual(pathsToOwn(user, ["/a", "/b", "/home/bosn/.c/d"], ["/b/host"]), [
    "top:/home/bosn",
    "top:/home/bosn/.c",
    "tree:/a",
    "top:/b",
    "tree:/home/bosn/.c/d",
  ]);
  assert.deepEqual(pathsToOwn(user, [], ["/home"]), []);
});

Deno.test("a lease lapses only when its time is up and its holder is known to be gone", () => {
  const lapsed = (age: number, holder: object, startedAt: string | null = "1") =>
    hasLapsed({ pid: 1, startedAt, renewedAt: 0 }, holder, age);
  assert.equal(lapsed(15 * MINUTE - 1, { state: "gone" }), false);
  assert.equal(lapsed(15 * MINUTE, { state: "gone" }), true);
  assert.equal(lapsed(HOUR, { state: "running", startedAt: "1" }), false);
  assert.equal(lapsed(HOUR, { state: "running", startedAt: "2" }), true);
  assert.equal(lapsed(HOUR, { state: "running", startedAt: "2" }, null), false);
  assert.equal(lapsed(HOUR, { state: "unknown" }), false);
});

Deno.test("a workspace on an unplugged disk is not gone", () => {
  const directory = Deno.makeTempDirSync();
  const { device } = locate(directory)!;
  assert.deepEqual([
    isGone(directory, device),
    isGone(`${directory}/a/b`, device),
    isGone(`${directory}/a/b`, "another"),
    isGone(`${directory}/a`, null),
  ], [false, true, false, false]);
});

Deno.test("maintenance backs off from 30 s to an hour", () => {
  assert.deepEqual([0, 1, 2, 3, 8, 2000].map((failures) => waitAfter(failures, 5 * MINUTE) / SECOND), [
    300,
    30,
    60,
    120,
    3600,
    3600,
  ]);
});

Deno.test("a jump of the clock is reported once, before its time is used", () => {
  const times = [0, SECOND, 9 * HOUR, 9 * HOUR + SECOND, HOUR];
  const jumps: number[] = [];
  const clock = noticingJumps({ now: () => times.shift()!, sleep: () => Promise.resolve() }, (ms) => jumps.push(ms));
  while (times.length > 0) clock.now();
  assert.deepEqual(jumps, [9 * HOUR - SECOND, -8 * HOUR - SECOND]);
});

Deno.test("the disk guard looks more often as room runs out, and acts only on a fall", () => {
  assert.deepEqual([1e12, 2 ** 31, 1e6, -1].map(nextLookMs), [1000, 500, 20, 20]);
  const level = (freeMB: number, mbPerSecond: number, change = {}) =>
    alarmFor({
      space: { engine: { freeBytes: freeMB * 1e6, totalBytes: 700e6 } },
      fallenBytes: 5e6,
      bytesPerMs: mbPerSecond * 1e3,
      measuredBytes: 0,
      managedBytes: 0,
      ...change,
    }, defaultPolicy(2)).level;
  assert.deepEqual([level(300, 20), level(120, 20), level(300, 900), level(100, 900), level(15, 1)], [
    "none",
    "evict",
    "none",
    "emergency",
    "emergency",
  ]);
  assert.equal(level(5, 0, { fallenBytes: 4096 }), "none");
  assert.equal(level(600, 0, { managedBytes: 2 ** 40 }), "collect");
  const growing = (from: number, to: number) =>
    level(600, 0, { measuredBytes: from * 2 ** 30, managedBytes: to * 2 ** 30 });
  assert.deepEqual([growing(70, 85), growing(70, 86), growing(86, 99)], ["none", "collect", "none"]);
});

Deno.test("the log is bounded", () => {
  const directory = Deno.makeTempDirSync();
  const log = logTo(`${directory}/log`);
  for (let line = 0; line < 2000; line++) log("x".repeat(9000));
  const sizes = [...Deno.readDirSync(directory)].map(({ name }) => Deno.statSync(`${directory}/${name}`).size);
  assert.ok(sizes.length <= 2 && sizes.every((size) => size < LOG_LIMIT_BYTES + 5000), `${sizes}`);
});
