import assert from "node:assert/strict";
import { backingObstacle, occupantOf, resumption, spaceObstacle } from "../../src/adopt/decisions.ts";
import { journalsIn, stagingLabels } from "../../src/adopt/journal.ts";
import { familyNamed, planLegacy } from "../../src/adopt/legacy.ts";
import { warmPythonVolumes } from "../../src/adopt/python.ts";
import { chooseRegistry } from "../../src/adopt/registries.ts";
import { GIB } from "../../src/base/units.ts";
import { bosnLabelsOf, type Labels, labelsOf } from "../../src/model/labels.ts";

const volume = (id: string, labels: Labels) => ({ kind: "volume", id, names: [id], labels } as const);
const marks = (registry: string, change = {}) =>
  labelsOf({
    registry,
    kind: "volume",
    stack: "app",
    generation: "g",
    scope: "stack",
    workspace: "/w",
    created: "then",
    ...change,
  });
const journal = { volume: "v", from: marks("theirs"), to: marks("ours"), staging: "bosn-transfer-1", registry: "ours" };

Deno.test("what has a volume's name is told by its labels", () => {
  assert.equal(occupantOf(undefined, journal), "nothing");
  for (
    const [labels, want] of [
      [journal.from, "source"],
      [journal.to, "target"],
      [marks("ours", { created: "now" }), "stand-in"],
      [marks("theirs", { created: "now" }), "stranger"],
      [{}, "stranger"],
    ] as const
  ) assert.equal(occupantOf(volume("v", labels), journal), want);
});

Deno.test("a sealed copy is never given up, and an unsealed one never used", () => {
  for (
    const [occupant, unsealed, sealed] of [
      ["nothing", "abandon", "fill"],
      ["source", "start-again", "replace-source"],
      ["target", "finish", "refill"],
      ["stand-in", "abandon", "fill"],
      ["stranger", "abandon", "keep-both"],
    ] as const
  ) assert.deepEqual([resumption(false, occupant), resumption(true, occupant)], [unsealed, sealed], occupant);
});

Deno.test("a journal is read from its own staging volume only, which has no owner", () => {
  const labels = stagingLabels(journal);
  assert.deepEqual(journalsIn({ volumes: [volume(journal.staging, labels)] }), [journal]);
  assert.deepEqual(journalsIn({ volumes: [volume("copy", labels), volume(journal.staging, {})] }), []);
  assert.equal(bosnLabelsOf(labels), undefined);
});

Deno.test("only a plain local volume with room for a copy is relabelled", () => {
  assert.equal(backingObstacle("v", { driver: "local", options: {} }), undefined);
  assert.match(backingObstacle("v", { driver: "local", options: { device: "/x" } })!.message, /options \(device\)/);
  assert.match(backingObstacle("v", { driver: "nfs", options: {} })!.message, /driver \(nfs\)/);
  const disk = (gib: number) => ({ freeBytes: gib * GIB, totalBytes: 9 * GIB });
  for (
    const [space, want] of [
      [undefined, undefined],
      [{ engine: disk(2) }, undefined],
      [{ engine: disk(1) }, "adopt.no_space"],
      [{ engine: disk(2), host: disk(1) }, "adopt.no_space"],
    ] as const
  ) assert.equal(spaceObstacle("v", GIB, space)?.code, want);
});

const legacyCases: [family: string, labels: Labels, want: string | RegExp | undefined][] = [
  ["clud", { managed: "true", "project-root": "/w", stack: "rust" }, "rust"],
  ["clud", { managed: "true", "project-root": "/w" }, "clud-docker-build"],
  ["clud", { managed: "True", "project-root": "/w" }, undefined],
  ["clud", { managed: "true" }, /project-root/],
  ["soldr", { managed: "true", "source-root": "/w" }, "soldr-perf-local"],
  ["soldr", { managed: "true", "source-root": "/w", schema: "2" }, "soldr-perf-local"],
  ["soldr", { managed: "true", "source-root": "/w", schema: "3" }, /schema/],
  ["zccache", { managed: "true", workspace: "/w" }, "zccache-perf-local"],
];
for (const [name, short, want] of legacyCases) {
  Deno.test(`legacy ${name} ${JSON.stringify(short)}`, () => {
    const family = familyNamed(name);
    const labels = Object.fromEntries(Object.entries(short).map(([key, value]) => [family.prefix + key, value]));
    const { specs, refused } = planLegacy(
      family,
      { containers: [], images: [], volumes: [volume("v", labels)] },
      "ours",
      0,
    );
    const adopted = {
      stack: want,
      name: "v",
      generation: "legacy:no-generation-source",
      created: "1970-01-01T00:00:00Z",
    };
    assert.deepEqual(specs.map(({ to }) => to), typeof want === "string" ? [marks("ours", adopted)] : []);
    assert.match(refused[0]?.reason ?? "", want instanceof RegExp ? want : /^$/);
  });
}

Deno.test("Python's warm volumes are told by its id, or else by the missing name", () => {
  const volumes = [
    volume("stack", marks("python")),
    volume("machine", marks("python", { scope: "machine" })),
    volume("spec", marks("python", { scope: "spec" })),
    volume("compose", { ...marks("python"), "com.docker.compose.project": "p" }),
    volume("legacy", marks("python", { generation: "legacy:no-generation-source" })),
    volume("nameless", marks("theirs")),
    volume("named", marks("theirs", { name: "named" })),
    volume("ours", marks("ours")),
    volume("bosn-m-unlabelled", {}),
  ];
  const chosen = (python?: string) => warmPythonVolumes(volumes, { ours: "ours", python }).map(({ id }) => id);
  assert.deepEqual(chosen("python"), ["stack", "machine"]);
  assert.deepEqual(chosen(), ["stack", "machine", "nameless"]);
  assert.deepEqual(chosen("ours"), []);
});

Deno.test("a registry is chosen only if it is there, and unasked only if it is alone", () => {
  assert.equal(chooseRegistry(undefined, []), undefined);
  assert.equal(chooseRegistry(undefined, ["a"]), "a");
  assert.equal(chooseRegistry("b", ["a", "b"]), "b");
  assert.throws(() => chooseRegistry(undefined, ["a", "b"]), {
    code: "adopt.ambiguous",
    next: /registry a\n.*registry b/,
  });
  assert.throws(() => chooseRegistry("c", ["a"]), { code: "adopt.failed" });
});
