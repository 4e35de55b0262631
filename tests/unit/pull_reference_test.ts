import assert from "node:assert/strict";
import { familiarName, parseReference } from "../../src/engine/pull/reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

const accepted: [text: string, registry: string, repository: string, familiar: string][] = [
  ["alpine", "docker.io", "library/alpine", "alpine:latest"],
  ["docker.io/library/alpine", "docker.io", "library/alpine", "alpine:latest"],
  ["index.docker.io/team/app:V1.2", "docker.io", "team/app", "team/app:V1.2"],
  ["library/a/b", "docker.io", "library/a/b", "library/a/b:latest"],
  ["localhost:5000", "docker.io", "library/localhost", "localhost:5000"],
  ["localhost/a__b--c.d", "localhost", "a__b--c.d", "localhost/a__b--c.d:latest"],
  ["example.test:5000/library/app", "example.test:5000", "library/app", "example.test:5000/library/app:latest"],
  ["[::1]:5000/app:1", "[::1]:5000", "app", "[::1]:5000/app:1"],
  [`alpine:3@${digest}`, "docker.io", "library/alpine", `alpine@${digest}`],
];

Deno.test("references are read as Docker reads them", () => {
  for (const [text, registry, repository, familiar] of accepted) {
    const reference = parseReference(text);
    assert.deepEqual([reference?.registry, reference?.repository], [registry, repository], text);
    assert.equal(familiarName(text), familiar);
  }
});

Deno.test("what Docker refuses is no reference", () => {
  const long = ["a".repeat(256), `${"a-".repeat(120)}!`, "a".repeat(64)];
  for (
    const text of [
      "",
      "Alpine",
      "a b",
      "a:",
      "a/",
      "a//b",
      "a___b",
      "a:-1",
      "a@sha256:12",
      "http://a/b",
      "a\n",
      ...long,
    ]
  ) {
    assert.equal(parseReference(text), undefined, text);
  }
});
