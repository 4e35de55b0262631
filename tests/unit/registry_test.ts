import assert from "node:assert/strict";
import * as v from "valibot";
import { DAY, MINUTE } from "../../src/base/clock.ts";
import { statePaths } from "../../src/platform/state_paths.ts";
import { Database } from "../../src/registry/database.ts";
import { EVENTS_KEPT } from "../../src/registry/history.ts";
import { migrate, schemaVersion } from "../../src/registry/migrations.ts";
import { Registry } from "../../src/registry/registry.ts";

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
