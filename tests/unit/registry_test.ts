import assert from "node:assert/strict";
import * as v from "valibot";
import { DAY, MINUTE } from "../../src/base/clock.ts";
import { newResource } from "../../src/model/resource.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { PLAIN_LAYER, readLedger } from "../../src/store/registry/build_cache.ts";
import { Database } from "../../src/store/registry/database.ts";
import { EVENTS_KEPT } from "../../src/store/registry/history.ts";
import { IsolationRecords } from "../../src/store/registry/isolation.ts";
import { migrate, MIGRATIONS, schemaVersion } from "../../src/store/registry/migrations.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { Claims } from "../../src/store/claims.ts";
import { readRecords } from "../../src/store/records.ts";

const freshPaths = () => statePaths({ os: "linux" }, Deno.makeTempDirSync());

Deno.test("registry: migrations keep rows, and apply whole or not at all", () => {
  using database = new Database(":memory:", false);
  const steps = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD b DEFAULT 2"];
  migrate(database, 0, steps.slice(0, 1));
  assert.throws(() => migrate(database, 1, [...steps, "NONSENSE"]));
  assert.equal(schemaVersion(database, "", steps), 1);
  migrate(database, 1, steps);
  assert.deepEqual(database.all(v.object({ a: v.number(), b: v.number() }), "SELECT * FROM t"), [{ a: 1, b: 2 }]);
  assert.throws(() => schemaVersion(database, "", steps.slice(0, 1)), { code: "registry.too_new" });
});

Deno.test("registry: a reader is not held up by a writer in the middle of a transaction", () => {
  const paths = freshPaths();
  using writer = Registry.openForWriting(paths);
  writer.transaction(() => {
    writer.history.record({ at: 1, kind: "k", subject: "s", detail: "d" });
    using reader = Registry.openForReading(paths)!;
    assert.deepEqual([reader.id, reader.history.events()], [writer.id, []]);
  });
});

Deno.test("registry: events and samples are bounded, and old samples keep their peaks", () => {
  using registry = Registry.openForWriting(freshPaths());
  registry.transaction(() => {
    for (let at = 0; at < EVENTS_KEPT + 5; at++) registry.history.record({ at, kind: "k", subject: "s", detail: "d" });
    for (let at = 0; at < 40 * DAY; at += 20 * MINUTE) {
      registry.history.sample({ at, managedBytes: at === 20 * DAY + 20 * MINUTE ? 99 : 1, freeBytes: null });
    }
  });
  const [events, samples] = [registry.history.events(), registry.history.samples()];
  assert.deepEqual([events.length, events[0].at], [EVENTS_KEPT, 5]);
  assert.ok(
    samples.length < 30 * 24 + 75 && samples.some(({ managedBytes }) => managedBytes === 99),
    `${samples.length}`,
  );
});

Deno.test("registry: format 1's ledger of Podman steps becomes part of the one ledger", () => {
  using database = new Database(":memory:", false);
  migrate(database, 0, MIGRATIONS.slice(0, 1));
  const builder = { workspace: "/w", stack: "s" };
  const need = (attempt, steps) => ({ attempt, builder: { ...builder, turn: 7 }, usedAt: 5, steps });
  const ledger = { steps: { a: 1, b: 2 }, needs: { "image:x": need(false, ["a"]), "attempt": need(true, ["b"]) } };
  database.run("INSERT INTO meta VALUES ('build_steps', :value)", { value: JSON.stringify(ledger) });
  migrate(database, 1);
  const { claims, needs } = readLedger(database);
  assert.deepEqual([...claims], [["a", PLAIN_LAYER], ["b", PLAIN_LAYER]]);
  const common = { builder: { ...builder, requestId: 7 }, usedAt: 5 };
  assert.deepEqual(Object.fromEntries(needs), {
    "attempt": { ...common, imageKey: null, records: ["b"] },
    "image:x": { ...common, imageKey: "image:x", records: ["a"] },
  });
});

Deno.test("registry: format 2's moves become a worktree's projects, names, ports and copies", () => {
  using database = new Database(":memory:", false);
  const version = MIGRATIONS.findIndex((step) => step.includes("DROP TABLE moves"));
  migrate(database, 0, MIGRATIONS.slice(0, version));
  database.script(`INSERT INTO moves VALUES
    ('w', 'project', '', 'shop-1', 'shop', '/src/fix'), ('w', 'volume', 'shop-1_npm', 'shop-1', 'shop_npm', 'shared'),
    ('w', 'port', '5432/tcp', 'shop-1', '20001/tcp', 'db 5432/tcp'), ('w', 'copy', './.env', '', '', '')`);
  migrate(database, version);
  const records = new IsolationRecords(database);
  const owner = { worktree: "w", project: "shop-1" };
  assert.deepEqual(records.projects(), [{ ...owner, mainProject: "shop", directory: "/src/fix" }]);
  assert.deepEqual(records.namesOf("w"), [
    { ...owner, kind: "volume", original: "shop-1_npm", moved: "shop_npm", isShared: true },
  ]);
  assert.deepEqual(records.ports(), [
    { ...owner, original: "5432/tcp", moved: "20001/tcp", count: 1, service: "db", exposed: "5432/tcp" },
  ]);
  assert.ok(records.hasCopied("w", "./.env"));
});

Deno.test("registry: the finished uses of a resource are trimmed, and its claim stays the same", () => {
  const files = { whereIs: ({ directory }) => ({ state: "gone", directory }), manifests: () => [] };
  for (const retention of ["cache", "kept"]) {
    using registry = Registry.openForWriting(freshPaths());
    const volume = newResource("data", "db", "nonce", { retention });
    registry.transaction(() => {
      registry.resources.intend(volume, 0);
      for (let n = 0; n < 300; n++) {
        const checkout = { kind: n === 0 ? "main" : "linked", id: `${n}`, root: `/w${n}`, commonDir: "/w0/.git" };
        registry.workspaces.save({ id: `/w${n}`, directory: `/w${n}`, device: "1", checkout });
        registry.uses.record(volume.key, { workspace: `/w${n}`, stack: "(door)" }, registry.leases.newRequestId(0));
        if (n > 0) registry.workspaces.markDone(`/w${n}`, "data");
      }
    });
    const [claims, row] = [() => new Claims(readRecords(registry), files, "auto"), registry.resources.get(volume.key)];
    registry.uses.forget(claims().needlessUses(row));
    assert.deepEqual([registry.uses.all().length, claims().of(row, retention === "kept")], [101, "gone"], retention);
  }
});
