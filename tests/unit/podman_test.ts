import assert from "node:assert/strict";
import * as fc from "fast-check";
import { encode } from "../../src/base/text.ts";
import { attributeSteps, stepRecords } from "../../src/cleanup/buildcache/buildah.ts";
import { reach } from "../../src/cleanup/buildcache/graph.ts";
import { planCache } from "../../src/cleanup/buildcache/plan.ts";
import { cacheMayBeStale, labelledDockerfile } from "../../src/engine/podman/build.ts";
import { BuildahOutput } from "../../src/engine/podman/buildah_output.ts";
import { inDockersTerms, podmanVersionOf } from "../../src/engine/podman/version.ts";
import { PLAIN_LAYER } from "../../src/store/registry/build_cache.ts";

Deno.test("Podman is known by its ping, and refused before 4.3", () => {
  const versionOf = (text: string) => podmanVersionOf(new Map([["libpod-api-version", text]]));
  assert.equal(podmanVersionOf(new Map([["api-version", "1.41"]])), undefined);
  assert.deepEqual([versionOf("4.3.1"), versionOf("5.0.0-dev")], [{ major: 4, minor: 3 }, { major: 5, minor: 0 }]);
  for (const old of ["4.2.1", "3.9.0"]) assert.throws(() => versionOf(old), { code: "engine.unsupported" });
});

Deno.test("Podman's refusals get Docker's statuses", () => {
  const cases = [
    [500, "can only create exec sessions on running containers: container state improper", 409],
    [500, 'the container name "a" is already in use by 12ab: that name is already in use', 409],
    [500, "no container with ID 12ab found in database: no such container", 404],
    [500, "no space left on device", 500],
    [400, "container state improper", 400],
  ] as const;
  for (const [status, detail, expected] of cases) assert.equal(inDockersTerms(status, detail)[0], expected, detail);
});

Deno.test("labels go at the end of the target stage, and stay text", () => {
  const dockerfile = encode("FROM a AS one\nRUN true\nFROM b\n");
  assert.equal(
    labelledDockerfile({ dockerfile, linesToTarget: 2 }, { path: `/$HOME/it's\nRUN x` }),
    `FROM a AS one\nRUN true\nLABEL path='/$HOME/it'"'"'s RUN x'\n`,
  );
});

Deno.test("Buildah's cache is not trusted where it has been stale", () => {
  const cases = [
    ["RUN make", false, false],
    ["RUN --mount=type=cache,target=/c make", false, false],
    ["RUN --mount=target=/src make", true, true],
    ["RUN --mount=type=bind,source=a,target=/a make", true, false],
    ["COPY <<-'END' /a\nEND", true, false],
  ] as const;
  for (const [line, ...stale] of cases) {
    assert.deepEqual([7, 8].map((minor) => cacheMayBeStale({ major: 5, minor }, line)), stale, line);
  }
});

Deno.test("Buildah's text becomes steps, each with its image and its own output", () => {
  const output = new BuildahOutput(() => 0);
  const [cached, made] = ["a".repeat(12), "b".repeat(12)];
  const frames = ["STEP 1/3: COPY a /\n", `--> Using cache ${cached}\n`, `--> ${cached}\n`, "STEP 2/3: RUN make\n"]
    .concat("10%\r100%\nha", "lf", `--> ${made}\n`, "STEP 3/3: RUN false\n", "broken");
  const told = [...frames.flatMap((frame) => output.read(frame)), ...output.end("failed")].flatMap((event) =>
    event.type === "step" ? `${event.name} ${event.state} ${event.image ?? "-"}` : event.text ?? []
  );
  assert.deepEqual(told, [
    "[1/3] COPY a / started -",
    `[1/3] COPY a / cached ${cached}`,
    "[2/3] RUN make started -",
    "100%",
    "half",
    `[2/3] RUN make done ${made}`,
    "[3/3] RUN false started -",
    "broken",
    "[3/3] RUN false failed -",
  ]);
  assert.deepEqual(output.current, { name: "[3/3] RUN false", lastLines: ["broken"] });
});

Deno.test("only our own untagged steps that nothing else stands on may go, children first", () => {
  const kind = fc.constantFrom("step", "step", "step", "tagged step", "registered", "foreign");
  const forest = fc.array(fc.record({ kind, parent: fc.nat(), needed: fc.boolean() }), { maxLength: 12 });
  const property = fc.property(forest, (nodes) => {
    const images = nodes.map(({ kind, parent }, index) => ({
      kind: "image",
      id: `${index}`,
      parentId: parent % (index + 1) === index ? "" : `${parent % (index + 1)}`,
      names: kind === "tagged step" ? ["theirs:1"] : [],
      labels: {},
    }));
    const ids = (test) => images.map(({ id }) => id).filter((id) => test(nodes[id]));
    const rows = ids(({ kind }) => kind === "registered").map((id) => ({ key: `image:${id}`, engineId: id }));
    const needed = rows.length > 0 ? ids(({ needed }) => needed) : [];
    const builder = { workspace: "/w", stack: "s", requestId: 1 };
    const known = {
      claims: new Map(ids(({ kind }) => kind !== "foreign").map((id) => [id, PLAIN_LAYER])),
      needs: new Map(rows.map(({ key }) => [key, { imageKey: key, builder, usedAt: 0, records: needed }])),
      builds: new Map(),
    };

    const ledger = attributeSteps(known, images, rows);
    const records = stepRecords(images, new Map(ledger.claims.keys().map((id) => [id, 1])));
    const lastUses = new Map(rows.map(({ key }) => [key, 0]));
    const going = planCache({ ledger, records, images: lastUses, mode: "owned", containerdStore: false }).groups
      .flatMap((group) => group.records).sort((a, b) => b.createdAt - a.createdAt).map(({ id }) => id);
    const parentOf = (id) => images[id].parentId ? [images[id].parentId] : [];
    const staying = reach([...ids(({ kind }) => kind !== "step"), ...needed], parentOf);
    assert.deepEqual(going.toSorted(), ids(() => true).filter((id) => !staying.includes(id)).toSorted());
    going.forEach((id, index) => assert.ok(!going.slice(0, index).includes(images[id].parentId)));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
