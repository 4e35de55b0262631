import assert from "node:assert/strict";
import { DAY, HOUR } from "../../src/base/clock.ts";
import { defaultPolicy } from "../../src/policy/policy_keys.ts";
import { expired, makeRoom } from "../../src/resources/trash/room.ts";
import { directoryState } from "../../src/scan/directories.ts";

const POLICY = { ...defaultPolicy(2), trash_ceiling: 500, free_space_floor: 1000, free_space_reserve: 100 };
const ARCHIVES = [["today", HOUR], ["old", 2 * DAY], ["older", 3 * DAY]].map(([name, age]) => ({
  name,
  removedAt: -age,
  bytes: 100,
}));
const disk = (freeBytes: number) => ({ freeBytes, totalBytes: 10_000 });
const namesOf = (archives) => archives.map(({ name }) => name).join(" ");

Deno.test("a new archive fits if it displaces none of today's and leaves the reserve", () => {
  const cases = [
    [400, 5000, ""],
    [401, 5000, "refused"],
    [200, 330, ""],
    [200, 329, "older"],
    [200, 130, "older old"],
    [200, 129, "refused"],
  ];
  for (const [wanted, free, want] of cases) {
    const room = makeRoom(ARCHIVES, { written: 0, wanted }, disk(free), POLICY, 0);
    assert.equal("refusal" in room ? "refused" : namesOf(room.displaced), want, `${wanted} of ${free}`);
  }
});

Deno.test("archives go oldest first, and today's only for the ceiling or the reserve", () => {
  const cases = [
    [{}, 5000, ""],
    [{ trash_ttl: 2.5 * DAY / 1000 }, 5000, "older"],
    [{ trash_ttl: 0 }, 5000, ""],
    [{ trash_ceiling: 150 }, 5000, "older old"],
    [{}, 950, "older"],
    [{}, 200, "older old"],
    [{ free_space_reserve: 450 }, 200, "older old today"],
  ];
  for (const [policy, free, want] of cases) {
    assert.equal(namesOf(expired(ARCHIVES, disk(free), { ...POLICY, ...policy }, 0)), want);
  }
});

Deno.test("a directory counts as gone only where it cannot be on an unplugged disk", () => {
  const cases = [
    ["/home/u/src/a", "filled", false, "gone"],
    ["/home/u/disk/a", "empty", false, "unknown"],
    ["/home/u/disk/src/a", "missing", false, "unknown"],
    ["/home/u/trees/a/docker", "missing", true, "gone"],
    ["/mnt/usb", "filled", false, "unknown"],
    ["/media/u/usb", "filled", true, "unknown"],
    ["/Volumes/usb/a", "missing", true, "unknown"],
    ["/mnt/usb/a", "filled", false, "gone"],
    ["/app", "filled", false, "unknown"],
  ];
  for (const [directory, parent, inMissingWorktree, want] of cases) {
    assert.equal(directoryState(directory, { exists: false, parent, inMissingWorktree }), want, directory);
  }
});
