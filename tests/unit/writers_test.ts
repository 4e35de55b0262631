import assert from "node:assert/strict";
import { replayWeek } from "../../bench/eviction.ts";
import { mayHaveChanged } from "../../src/cleanup/disk/changes.ts";
import { bytesUntilKilled } from "../../src/cleanup/guard/emergency.ts";
import { chooseWriter } from "../../src/cleanup/guard/writers.ts";

const measured = (writer: string, bytesPerMs: number, cpuShare = 0) => ({
  writer,
  frozen: true,
  rate: { bytesPerMs, cpuShare },
});
const build = { writer: "build", frozen: false };
const cases = [
  ["the one that writes, though it is older", [measured("old", 90), measured("new", 0, 1)], false, "old"],
  ["the faster of two", [measured("fast", 70), measured("slow", 30)], false, "fast"],
  ["a build, if no counter explains the loss", [build, measured("db", 20)], true, "build"],
  ["not a build, if one does", [measured("db", 90), build], false, "db"],
  [
    "the newest that was busy, if the loss ended with the freeze",
    [measured("a", 0, 1), measured("b", 0, 1), measured("idle", 0)],
    false,
    "b",
  ],
  ["nobody, if it went on", [measured("busy", 0, 1)], true, undefined],
  ["nobody, if all were idle", [measured("db", 1)], false, undefined],
];
for (const [name, suspects, stillFalling, want] of cases) {
  Deno.test(`the guard stops ${name}`, () => assert.equal(chooseWriter(suspects, 100, stillFalling), want));
}

Deno.test("files are walked again only if they may have changed", () => {
  const still = { "none": false, "idle-sandbox": false, "running": false };
  const row = { revision: 1, measuredRevision: 1, measuredInUse: false };
  const cases = [
    [{}, "none", { running: true }, false],
    [{ measuredRevision: null }, "none", {}, true],
    [{ revision: 2 }, "none", {}, true],
    [{}, "running", {}, true],
    [{ measuredInUse: true }, "none", {}, true],
    [{ measuredInUse: true }, "running", {}, false],
    [{ measuredInUse: true }, "running", { running: true }, true],
    [{ measuredInUse: true }, "idle-sandbox", { running: true }, false],
  ];
  for (const [change, use, drift, want] of cases) {
    assert.equal(
      mayHaveChanged({ ...row, ...change }, use, { ...still, ...drift }),
      want,
      JSON.stringify([change, use, drift]),
    );
  }
});

Deno.test("a seeded week takes at most 0.7 of the rebuild time of least recently used", async () => {
  const [byCost, byAge] = [await replayWeek(1, true), await replayWeek(1, false)];
  assert.ok(byAge > 0 && byCost <= 0.7 * byAge, `${byCost} against ${byAge}`);
});

Deno.test("a slow engine leaves a writer less time for its signal", () => {
  const rates = { lostPerMs: 100, burstPerMs: 400 };
  assert.deepEqual([0, 200, 920].map((freezeMs) => bytesUntilKilled(rates, freezeMs)), [32_000, 32_000, 100_000]);
});
