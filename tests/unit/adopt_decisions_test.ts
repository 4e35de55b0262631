import assert from "node:assert/strict";

import { familyNamed, planLegacy } from "../../src/store/adopt/legacy.ts";
import { warmPythonVolumes } from "../../src/store/adopt/python.ts";
import { chooseRegistry } from "../../src/store/adopt/registries.ts";

import { type Labels, labelsOf } from "../../src/model/labels.ts";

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
    const { adoptable, refused } = planLegacy(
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
    assert.deepEqual(
      adoptable.map(({ metadata }) => labelsOf(metadata)),
      typeof want === "string" ? [marks("ours", adopted)] : [],
    );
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
