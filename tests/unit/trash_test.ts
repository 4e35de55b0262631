import assert from "node:assert/strict";
import { concat } from "../../src/base/byte_stream.ts";
import { DAY, HOUR, MINUTE } from "../../src/base/clock.ts";
import { sha256 } from "../../src/base/hash.ts";
import { GIB, MIB } from "../../src/base/units.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";
import { verifyArchive, writeArchive } from "../../src/store/trash/archive_file.ts";
import { makeRoom, planTrash } from "../../src/store/trash/room.ts";
import { directoryState } from "../../src/cleanup/scan/directories.ts";

const POLICY = {
  ...defaultPolicy(2),
  trash_ceiling: 500 * MIB,
  free_space_floor: 1000 * MIB,
  free_space_reserve: 100 * MIB,
};

/** A packed volume of a main checkout, which had lived for long. */
function entry(name: string, age: number, mebibytes: number, more = {}) {
  const removedAt = -age;
  return {
    name,
    removedAt,
    bytes: mebibytes * MIB,
    layout: "tree",
    isOneShot: false,
    isOfWorktree: false,
    from: "/",
    ...more,
  };
}

const shortLived = (name, age, mebibytes) => entry(name, age, mebibytes, { bornAt: -age - MINUTE });
const disk = (free: number) => ({ freeBytes: free * MIB, totalBytes: 100 * GIB });
const namesOf = (entries) => entries.map(({ name }) => name).join(" ");

const [today, old, older] = [entry("today", HOUR, 100), entry("old", 2 * DAY, 100), entry("older", 3 * DAY, 100)];
const ofWorktree = entry("worktree", 1.5 * DAY, 100, { isOfWorktree: true });
const moved = entry("moved", 2 * DAY, 100, { layout: "vault" });
const tiny = entry("tiny", 25 * HOUR, 152 / MIB);

const PLANS = [
  ["with room, nothing goes", [today, old], {}, {}],
  ["an entry lasts trash_ttl", [old, entry("week", 7 * DAY, 1)], {}, { expired: "week" }],
  ["over the ceiling, the oldest goes", [today, old, older], { ceiling: 250 }, { early: "older" }],
  ["a worktree's goes before a main checkout's", [older, ofWorktree], { ceiling: 150 }, { early: "worktree" }],
  ["packing is tried first", [moved, older], { ceiling: 150 }, { pack: "moved" }],
  ["what cannot be packed goes", [moved, today], { ceiling: 150, canPack: false }, { early: "moved" }],
  ["the first day outranks the ceiling", [entry("huge", HOUR, 9000)], {}, {}],
  ["the first day outranks the floor", [today], { free: 500 }, {}],
  ["a tiny entry does not help a floor that is far off", [tiny], { free: 500 }, {}],
  ["nor does it go beside one that is enough", [{ ...tiny, removedAt: -5 * DAY }, old], { free: 950 }, {
    early: "old",
  }],
  ["at the reserve, today's go last", [today, old], { free: 50 }, { early: "old today" }],
  ["but not before the runaway writer is stopped", [today, old], { free: 50, writer: "running" }, { early: "old" }],
  ["a paused database gets its room", [today], { free: 140, writer: "held" }, { early: "today" }],
  ["a one-shot goes first, at any age", [older, entry("run", 0, 100, { isOneShot: true })], { ceiling: 150 }, {
    early: "run",
  }],
  [
    "a loop of down -v and up displaces only itself",
    [shortLived("loop", 0, 100), shortLived("loop", MINUTE, 100), shortLived("loop", 2 * MINUTE, 100), older],
    { ceiling: 200 },
    { early: "loop loop" },
  ],
  ["an empty successor does not displace a full volume", [shortLived("db", 0, 1), shortLived("db", MINUTE, 300)], {
    ceiling: 100,
  }, {}],
  ["a short life goes once its undo is stale", [shortLived("db", HOUR, 100), today], { ceiling: 150 }, { early: "db" }],
];

for (const [name, entries, { ceiling = 500, free = 5000, writer, canPack = true }, want] of PLANS) {
  Deno.test(`the trash's plan: ${name}`, () => {
    const situation = {
      engineDisk: disk(free),
      stateDisk: disk(free),
      ceiling: ceiling * MIB,
      writer,
      canPack: () => canPack,
    };
    const { expired, pack, early } = planTrash(entries, situation, POLICY, 0);
    assert.deepEqual(
      { expired: namesOf(expired), pack: namesOf(pack), early: namesOf(early.map(({ entry }) => entry)) },
      { expired: "", pack: "", early: "", ...want },
    );
  });
}

Deno.test("an archive on another disk does not go for the engine's", () => {
  const situation = { engineDisk: disk(50), stateDisk: { freeBytes: GIB * 500, totalBytes: GIB * 900 }, ceiling: GIB };
  const { pack, early } = planTrash([older, moved], { ...situation, canPack: () => true }, POLICY, 0);
  assert.deepEqual({ pack, early }, { pack: [moved], early: [] });
});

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
    const room = makeRoom([today, old, older], { written: 0, wanted: wanted * MIB }, disk(free), POLICY, 0);
    assert.equal("refusal" in room ? "refused" : namesOf(room.displaced), want, `${wanted} of ${free}`);
  }
});

Deno.test("an archive that is cut or changed anywhere is refused, and a whole one is plain zstd", async () => {
  const path = await Deno.makeTempFile();
  const tar = concat([
    ...Array.from({ length: 40 }, () => crypto.getRandomValues(new Uint8Array(65_536))),
    new Uint8Array(1024),
  ]);
  const chunks = Array.from({ length: 41 }, (_, index) => tar.subarray(index * 65_536, (index + 1) * 65_536));
  const tarBytes = await writeArchive(path, ReadableStream.from(chunks), () => Promise.resolve());
  const whole = await Deno.readFile(path);
  assert.equal(sha256((await new Deno.Command("zstd", { args: ["-dc", path] }).output()).stdout), sha256(tar));
  for (const at of [0, 9, 13, 17, MIB, whole.length - 1]) {
    for (const damaged of [whole.subarray(0, at), whole.with(at, whole[at] ^ 1)]) {
      await Deno.writeFile(path, damaged);
      await assert.rejects(verifyArchive({ path, tarBytes }), { code: "restore.failed" }, `at ${at}`);
    }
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
