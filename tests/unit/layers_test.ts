// The rules about which code may reach which. docs/architecture.md explains them.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";

import { MUTATIONS } from "../../tools/mutations.ts";

const SOURCE = resolve(import.meta.dirname!, "../../src");
/** A folder imports only from the rows below its own. */
const LAYERS = [
  ["cli"],
  ["daemon"],
  ["sandbox", "door"],
  ["cleanup"],
  ["compose"],
  ["store"],
  ["config"],
  ["engine"],
  ["model"],
  ["base"],
];

const files = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));
const textOf = (file: string) => Deno.readTextFileSync(resolve(SOURCE, file));
const folderOf = (file: string) => file.split("/")[0];

function targetsOf(file: string, pattern: RegExp): string[] {
  return [...textOf(file).matchAll(pattern)].map(([, path]) =>
    path.startsWith(".") ? relative(SOURCE, resolve(SOURCE, dirname(file), path)) : path
  );
}

const importsOf = (file: string) => targetsOf(file, /(?:from |import |import\()"(\.[^"]+)"/g);
/** What must be loaded before the file can run, libraries included. */
const loadedBy = (file: string) => targetsOf(file, /^import (?!type )[^"]*"(.*)";/gm);

Deno.test("imports point down the layers, and neither front end imports the other", () => {
  const depth = (file: string) => LAYERS.findIndex((row) => row.includes(folderOf(file)));
  assert.deepEqual(files.filter((file) => depth(file) < 0), []);
  const edges = files.flatMap((file) => importsOf(file).map((target) => ({ file, target })));
  assert.ok(edges.length > files.length);
  const wrong = edges.filter(({ file, target }) => folderOf(target) !== folderOf(file) && depth(target) <= depth(file));
  assert.deepEqual(wrong, []);
});

Deno.test("no module needs itself in order to load", () => {
  const cleared = new Set<string>();
  const visit = (file: string, path: string[]) => {
    assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" -> "));
    if (cleared.has(file) || !files.includes(file)) return;
    for (const target of loadedBy(file)) visit(target, [...path, file]);
    cleared.add(file);
  };
  for (const file of files) visit(file, []);
});

Deno.test("each module that is loaded on demand is the one whose type the caller names", () => {
  const calls = files.flatMap((file) =>
    [...textOf(file).matchAll(/load<typeof import\("(.*?)"\)>\(\s*"(.*?)"/g)].map(([, typed, loaded]) => ({
      typed: relative(SOURCE, resolve(SOURCE, dirname(file), typed)),
      loaded,
    }))
  );
  assert.ok(calls.length > 20);
  assert.deepEqual(calls.filter(({ typed, loaded }) => typed !== loaded || !existsSync(resolve(SOURCE, loaded))), []);
});

Deno.test("outside engine/, only the remover can reach the engine's delete calls", () => {
  const outside = files.filter((file) => !file.startsWith("engine/"));
  const keys = ["engine/deleter.ts", "engine/docker_objects.ts", "engine/podman/objects.ts"];
  assert.deepEqual(outside.filter((file) => importsOf(file).some((target) => keys.includes(target))), [
    "store/remover.ts",
  ]);
  // A prune is a POST, which the types cannot tell from any other.
  assert.deepEqual(files.filter((file) => /path: [`"][^`"]*\/prune/.test(textOf(file))), ["engine/docker_objects.ts"]);
});

Deno.test("only the store adds a row, drops one or changes its state", () => {
  const writers = files.filter((file) => /resources\.(intend|forget|markLive|setState)\(/.test(textOf(file)));
  assert.deepEqual(new Set(writers.map(folderOf)), new Set(["store"]));
});

Deno.test("a warm `bosn run` loads no library, since `node:fs` alone takes longer than the rest of its start", () => {
  const loaded = new Set(["cli/main.ts", "cli/verbs/run.ts"]);
  for (const file of loaded) if (files.includes(file)) { for (const target of loadedBy(file)) loaded.add(target); }
  assert.ok(loaded.has("cli/client.ts"));
  assert.deepEqual([...loaded].filter((one) => !files.includes(one)), []);
});

Deno.test("each mutation still finds the one check that it removes", () => {
  const stale = Object.entries(MUTATIONS).filter(([, [file, check]]) => textOf(file).split(check).length !== 2);
  assert.deepEqual(stale.map(([name]) => name), []);
});
