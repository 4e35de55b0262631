import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { Pauses } from "../../src/store/pauses.ts";

Deno.test("a pause that begins while an earlier one is ending still holds", async () => {
  const container = { id: "db", state: "running" };
  const [isUnpausing, mayUnpause] = [Promise.withResolvers(), Promise.withResolvers()];
  const objects = {
    container: () => Promise.resolve({ ...container }),
    pause: () => Promise.resolve(void (container.state = "paused")),
    async start() {
      isUnpausing.resolve(undefined);
      await mayUnpause.promise;
      container.state = "running";
    },
  };
  const registry = { get() {}, ifWritable() {} };
  const pauses = new Pauses(registry as never, objects as never, () => ({ [Symbol.dispose]() {} }));

  await pauses.pause("db");
  const listed = { ...container };
  const ending = pauses.resume("db");
  await isUnpausing.promise;
  const [usersOwn, second] = [pauses.pausedByUser([listed as never]), pauses.pause("db")];
  await setImmediate();
  mayUnpause.resolve(undefined);
  await Promise.all([ending, second]);
  assert.deepEqual([container.state, await usersOwn], ["paused", []]);
});
