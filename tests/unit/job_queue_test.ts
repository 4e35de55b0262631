import assert from "node:assert/strict";
import * as fc from "fast-check";
import { onAbort } from "../../src/base/abort.ts";
import { systemClock } from "../../src/base/clock.ts";
import { BosnError } from "../../src/base/errors.ts";
import type { Job } from "../../src/sandbox/build/job.ts";
import { JobQueue } from "../../src/sandbox/build/job_queue.ts";

const CANCELLED = new BosnError("build.cancelled", "cancelled", "again");

function harness(slots: number) {
  const queue = new JobQueue(systemClock, () => slots, () => {});
  const finishers = new Map<Job, () => void>();
  const work = (job: Job) =>
    new Promise<void>((resolve, reject) => {
      finishers.set(job, resolve);
      onAbort(job.signal, () => reject(job.signal.reason));
    });
  return {
    queue,
    submit: (workspace: string, product: string) =>
      queue.submit({ workspace, stack: "s", product, kind: "build", silenceMs: 1e9, work }),
    finish: (job: Job) => (finishers.get(job)!(), job.ended),
    states: () => queue.all().map(({ state, request }) => `${request.product}:${state}`).join(" "),
    [Symbol.asyncDispose]: async () =>
      void await Promise.all(queue.unfinished().toReversed().map((job) => queue.cancel(job, CANCELLED))),
  };
}

const table: [name: string, slots: number, requests: string, want: string][] = [
  ["the same digest joins", 2, "a1 a1", "1:running"],
  ["another digest takes the pending slot", 2, "a1 a2", "1:running 2:pending"],
  ["the pending digest is joined", 2, "a1 a2 a2", "1:running 2:pending"],
  ["a third replaces it", 2, "a1 a2 a3", "1:running 2:superseded 3:pending"],
  ["workspaces do not block each other", 2, "a1 a2 b2", "1:running 2:pending 2:running"],
  ["workspaces share a build", 2, "a1 b1", "1:running"],
  ["slots are limited", 1, "a1 b2", "1:running 2:queued"],
  ["a queued build that is obsolete never starts", 1, "a1 b2 b3", "1:running 2:superseded 3:queued"],
  ["unless another workspace waits for it", 1, "a1 b2 c2 b3", "1:running 2:queued 3:pending"],
];
for (const [name, slots, requests, want] of table) {
  Deno.test(`jobs: ${name}`, async () => {
    await using jobs = harness(slots);
    for (const [workspace, product] of requests.split(" ")) jobs.submit(workspace, product);
    assert.equal(jobs.states(), want);
  });
}

Deno.test("jobs: the last 50 finished ones are kept", async () => {
  await using jobs = harness(1);
  const first = jobs.submit("a", "0");
  await jobs.finish(first);
  for (let product = 1; product <= 50; product++) await jobs.finish(jobs.submit("a", `${product}`));
  assert.equal(jobs.queue.all().length, 50);
  assert.throws(() => jobs.queue.find(first.id), { code: "job.unknown" });
});

Deno.test("jobs: whatever arrives, nothing piles up, no slot idles and no started build is superseded", async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("a", "b", "c", "finish", "cancel"), fc.nat(5)), {
    maxLength: 60,
    size: "max",
  });
  await fc.assert(
    fc.asyncProperty(steps, async (script) => {
      await using jobs = harness(2);
      const inState = (state: string) => jobs.queue.all().filter((job) => job.state === state);
      for (const [action, n] of script) {
        const [running, open] = [inState("running"), jobs.queue.unfinished()];
        if (action === "finish") await (running.length > 0 && jobs.finish(running[n % running.length]));
        else if (action === "cancel") await (open.length > 0 && jobs.queue.cancel(open[n % open.length], CANCELLED));
        else jobs.submit(action, `${n}`);
        const lanes = Map.groupBy(jobs.queue.unfinished(), ({ request }) => request.workspace);
        assert.ok(
          lanes.values().every((lane) =>
            lane.length <= 2 && lane[0].state !== "pending" && lane[1]?.state !== "running"
          ),
        );
        assert.ok(inState("queued").length > 0 ? inState("running").length === 2 : inState("running").length <= 2);
        assert.ok(inState("superseded").every(({ startedAt }) => startedAt === undefined));
      }
    }),
    { seed: 7, numRuns: 300 },
  );
});
