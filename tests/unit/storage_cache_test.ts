import assert from "node:assert/strict";
import * as fc from "fast-check";
import { withStep } from "../../src/cleanup/buildcache/build_steps.ts";
import { reconcile } from "../../src/cleanup/buildcache/buildkit/reconcile.ts";
import { describesResult } from "../../src/cleanup/buildcache/buildkit/step_text.ts";
import { certainlyMade } from "../../src/cleanup/buildcache/graph.ts";
import { planCache } from "../../src/cleanup/buildcache/plan.ts";
import { DockerObjects } from "../../src/engine/docker_objects.ts";

const SEED = { seed: 20_251, numRuns: 300 };

function record(id, changes = {}) {
  const state = { mutable: false, inUse: false, shared: false, uses: 1, createdAt: 0, lastUsedAt: 0 };
  return { id, type: "regular", description: "fileop target", parents: [], bytes: 1, ...state, ...changes };
}

/** The ledger and a model of Docker 20.10's cache, where every COPY looks alike. */
class World {
  records = new Map([["base", record("base", { description: "from local ", bytes: 0, shared: true })]]);
  ledger = { claims: new Map(), needs: new Map(), builds: new Map() };
  images = new Map();
  requestId = 0;

  /** Each step takes 10 ms, and is the id of its record. One whose record exists is a hit. */
  build(ids, { at = 1000 * (this.requestId + 1), who = "/a", state = "built" } = {}) {
    const mark = `m${++this.requestId}`;
    const start = at + this.requestId / 1000;
    const steps = [{
      id: "base",
      name: "[1/9] FROM base",
      inputs: [],
      state: "done",
      startedAt: start,
      endedAt: start,
    }];
    for (const [index, id] of ids.entries()) {
      const [parent, startedAt, known] = [steps[index].id, start + 10 * index + 1, this.records.get(id)];
      const name = `[${index + 2}/9] COPY file${index} /`;
      steps.push({ id, name, inputs: [parent], state: known ? "cached" : "done", startedAt, endedAt: startedAt + 9 });
      const lastUsedAt = start + 10 * ids.length;
      if (!known) this.records.set(id, record(id, { parents: [parent], createdAt: startedAt + 8, lastUsedAt }));
      else if (!this.records.has(ids[index + 1])) this.records.set(id, { ...known, uses: known.uses + 1, lastUsedAt });
    }
    if (who === "them") return mark;
    if (state === "built") this.images.set(mark, at);
    const builder = { workspace: who, stack: "s", requestId: this.requestId };
    this.ledger.builds.set(mark, { imageKey: mark, builder, steps, state, at });
    return mark;
  }

  plan(mode = "owned", containerdStore = false) {
    this.ledger = reconcile(this.ledger, { records: this.records, hasImage: (key) => this.images.has(key), now: 1e9 });
    return planCache({ ledger: this.ledger, records: this.records, images: this.images, mode, containerdStore });
  }

  offered(purpose, mode = "owned") {
    return this.plan(mode).groups.filter(({ group }) => group.purpose === purpose)
      .flatMap(({ records }) => records.map(({ id }) => id)).sort();
  }

  removeSpent() {
    for (const id of this.offered("spent")) this.records.delete(id);
  }

  change(id, changes) {
    this.records.set(id, { ...this.records.get(id), ...changes });
  }
}

const afterOurImageIsGone: [string, (world: World) => void, string[]][] = [
  ["all that we made is spent", () => {}, ["a", "b", "c"]],
  ["a hit by someone else keeps it and what is below", (world) => world.build(["a", "b"], { who: "them" }), ["c"]],
  ["so does their child", (world) => world.records.set("x", record("x", { parents: ["a"] })), ["b", "c"]],
  ["so does their image", (world) => world.change("b", { shared: true }), ["c"]],
  ["so does their running build", (world) => world.change("b", { inUse: true }), ["c"]],
  ["a record is followed when its id changes", (world) => {
    world.records.set("twin", { ...world.records.get("c"), id: "twin" });
    world.records.delete("c");
  }, ["a", "b", "twin"]],
];
for (const [name, happen, spent] of afterOurImageIsGone) {
  Deno.test(`once our image is gone, ${name}`, () => {
    const world = new World();
    world.build(["a", "b", "c"]);
    assert.deepEqual(world.offered("spent"), []);
    happen(world);
    world.images.clear();
    assert.deepEqual(world.offered("spent"), spent);
  });
}

Deno.test("with the containerd store, a layer that is called shared is still ours", () => {
  const world = new World();
  world.build(["a", "b"]);
  world.plan("owned", true);
  for (const id of "ab") world.change(id, { shared: true });
  world.images.clear();
  const { groups, unattributedBytes } = world.plan("owned", true);
  assert.deepEqual(groups.map(({ group, records }) => [group.purpose, records.length]), [["spent", 2]]);
  assert.equal(unattributedBytes, 0);
});

const atTheSameMoment: [string, string, string[], string[]][] = [
  ["a lookalike of someone else's makes ours doubtful", "them", ["x", "y"], []],
  ["a later step that stands out clears the doubt", "them", ["x"], ["a", "b"]],
  ["a lookalike of our own is no cause for doubt", "/b", ["x", "y"], ["a", "b", "x", "y"]],
];
for (const [name, who, ids, spent] of atTheSameMoment) {
  Deno.test(name, () => {
    const world = new World();
    world.build(["a", "b"], { at: 100 });
    world.build(ids, { at: 100, who });
    world.images.clear();
    assert.deepEqual(world.offered("spent"), spent);
  });
}

Deno.test("100 edits keep the steps before them, and nothing else", () => {
  const world = new World();
  for (let edit = 0, last; edit < 100; edit++) {
    const image = world.build(["a", "b", `c${edit}`]);
    world.plan();
    world.images.delete(last);
    world.removeSpent();
    assert.deepEqual([...world.records.keys()], ["base", "a", "b", `c${edit}`]);
    last = image;
  }
});

Deno.test("100 failing edits keep the furthest and the latest, until one builds", () => {
  const world = new World();
  for (let edit = 0; edit < 100; edit++) {
    world.build(edit % 2 ? [`early${edit}`] : ["a", "b", `c${edit}`], { state: "failed" });
    world.removeSpent();
  }
  assert.deepEqual([...world.records.keys()], ["base", "a", "b", "c98", "early99"]);
  assert.deepEqual(world.offered("attempt"), ["a", "b", "c98", "early99"]);
  world.build(["a", "b", "d"]);
  assert.deepEqual([world.offered("attempt"), world.offered("spent")], [[], ["c98", "early99"]]);
});

Deno.test("others' cache is offered only under `all`, never what our image stands on", () => {
  const world = new World();
  world.build(["x", "y"], { who: "them" });
  world.build(["x", "a"]);
  assert.deepEqual([world.offered("others"), world.offered("others", "all")], [[], ["y"]]);
  const { records: _, ...off } = world.plan("off");
  assert.deepEqual(off, { groups: [], imageBytes: new Map(), ownBytes: 0, unattributedBytes: 3 });
});

Deno.test("with the containerd store, spent cache costs whatever else is built on a local image", () => {
  const world = new World();
  world.images.delete(world.build(["a"]));
  assert.equal(world.plan("owned", true).groups[0].group.invalidatedBytes, undefined);
  world.build(["x"], { who: "them" });
  world.change("a", { bytes: 2 ** 31 });
  assert.equal(world.plan("owned", true).groups[0].group.invalidatedBytes, world.records.get("x").bytes);
});

Deno.test("however builds overlap, only our records are offered, and no byte is counted twice", () => {
  const build = fc.record({
    who: fc.constantFrom("them", "/a", "/b"),
    at: fc.integer({ min: 1, max: 60 }),
    length: fc.integer({ min: 1, max: 4 }),
    state: fc.constantFrom("built", "failed"),
    forgotten: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(build, { maxLength: 6 }), (builds) => {
      const world = new World();
      for (const [n, { length, forgotten, ...options }] of builds.entries()) {
        const image = world.build(Array.from({ length }, (_, step) => `${options.who} ${n} ${step}`), options);
        if (forgotten) world.images.delete(image);
      }
      const { groups, imageBytes, ownBytes, unattributedBytes } = world.plan();
      const offered = groups.flatMap(({ records }) => records.map(({ id }) => id));
      assert.ok([...offered, ...world.ledger.claims.keys()].every((id) => !id.startsWith("them")));
      assert.equal(ownBytes, new Set(offered).size + [...imageBytes.values()].reduce((a, b) => a + b, 0));
      assert.equal(ownBytes + unattributedBytes, world.records.size - 1);
      if (builds.every(({ who }) => who !== "them")) assert.equal(unattributedBytes, 0);
      const spent = new Set(world.offered("spent"));
      for (const { id, parents } of world.records.values()) assert.ok(spent.has(id) || !spent.has(parents[0]));
    }),
    SEED,
  );
});

Deno.test("a candidate is certain exactly when no pairing of all makers leaves it out", () => {
  const pairings = ([first, ...rest], used = []) =>
    first ? first.filter((one) => !used.includes(one)).flatMap((one) => pairings(rest, [...used, one])) : [used];
  fc.assert(
    fc.property(fc.array(fc.subarray([1, 2, 3, 4, 5], { minLength: 1 }), { maxLength: 4 }), (makers) => {
      const all = pairings(makers);
      fc.pre(all.length > 0);
      assert.deepEqual(certainlyMade(makers), new Set(all[0].filter((one) => all.every((used) => used.includes(one)))));
    }),
    SEED,
  );
});

const descriptions: [string, string, boolean][] = [
  ["[2/3] RUN make all", "/bin/sh -c make all", true],
  ["[2/3] RUN make", "/bin/sh -c make all", false],
  ["[2/3] RUN all", "/bin/sh -c make all", false],
  ['[2/3] RUN --mount=type=cache,target=/c get "v1.2" now', '/bin/sh -c get "v${V}" now', true],
  ["[2/3] RUN get 1 later", "/bin/sh -c get $V now", false],
  ['[2/3] RUN ["sh","-c","a\\nb"]', "sh -c a\nb", true],
  ["[2/3] RUN make", "/bin/bash -o pipefail -c make", true],
  ["[2/3] RUN <<EOF (echo hi...)", "/bin/sh -c echo hi\necho ho\n", true],
  ["[2/3] RUN <<EOF (echo ho...)", "/bin/sh -c echo hi\necho ho\n", false],
  ["[2/3] RUN cat <<EOF > /f", "/bin/sh -c cat <<EOF > /f\ntext\nEOF", true],
  ["[2/3] COPY make /", "/bin/sh -c make", false],
];
for (const [name, command, expected] of descriptions) {
  Deno.test(`${name} ${expected ? "runs" : "does not run"} ${JSON.stringify(command)}`, () => {
    assert.equal(describesResult({ name }, record("r", { description: `mount / from exec ${command}` })), expected);
  });
}

Deno.test("a step that is called cached and then runs counts as run", () => {
  const events = [
    { state: "cached", startedAt: 1, endedAt: 1, inputs: ["i"] },
    { state: "started", startedAt: 2, inputs: [] },
    { state: "done", startedAt: 2, endedAt: 3, inputs: [] },
  ];
  const { steps } = events.reduce((build, event) => withStep(build, { id: "s", name: "n", ...event }), { steps: [] });
  assert.deepEqual(steps, [{
    id: "s",
    name: "n",
    inputs: ["i"],
    image: undefined,
    state: "done",
    startedAt: 1,
    endedAt: 3,
  }]);
});

Deno.test("a prune names literal ids and nothing else, or is not sent", async () => {
  const id = fc.oneof(fc.constantFrom("", ".*", "a|", "a\n"), fc.string(), fc.stringMatching(/^[a-z0-9]{25}$/));
  await fc.assert(
    fc.asyncProperty(fc.array(id), async (ids) => {
      const sent = [];
      const api = { json: ({ query }) => (sent.push(JSON.parse(query.filters)), { CachesDeleted: [] }) };
      assert.equal((await new DockerObjects(api, {}).removeCacheRecords(ids.map((one) => record(one)))).size, 0);
      for (const filters of sent) {
        assert.deepEqual([Object.keys(filters), filters.id.length], [["id"], 1]);
        assert.match(filters.id[0], /^\^\([a-z0-9]+(\|[a-z0-9]+)*\)\$$/);
        assert.ok(filters.id[0].slice(2, -2).split("|").every((one) => ids.includes(one)));
      }
    }),
    { ...SEED, examples: [[[]], [[""]]] },
  );
});
