import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";

const SOURCE = resolve(import.meta.dirname!, "../../src");
const LAYERS =
  "cli init integrations daemon app protocol views trust devcontainer scan snapshots door compose gc adopt sandbox exec build disk buildcache resources digest scope manifest registry policy engine model platform base"
    .split(
      " ",
    );

const files = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));

function importsOf(file: string): string[] {
  const specifiers = Deno.readTextFileSync(resolve(SOURCE, file)).matchAll(/(?:from |import |import\()"(\.[^"]+)"/g);
  return [...specifiers].map(([, path]) => relative(SOURCE, resolve(SOURCE, dirname(file), path)));
}

Deno.test("imports point down the layers, never up", () => {
  const depth = (file: string) => LAYERS.indexOf(file.split("/")[0]);
  assert.deepEqual(files.filter((file) => depth(file) < 0), []);
  const edges = files.flatMap((file) => importsOf(file).map((target) => ({ file, target })));
  assert.ok(edges.length > files.length);
  assert.deepEqual(edges.filter(({ file, target }) => depth(target) < depth(file)), []);
});

Deno.test("outside engine/, only the remover can reach the engine's delete calls", () => {
  const outside = files.filter((file) => !file.startsWith("engine/"));
  const keys = ["engine/deleter.ts", "engine/docker_objects.ts", "engine/podman/objects.ts"];
  assert.deepEqual(outside.filter((file) => importsOf(file).some((target) => keys.includes(target))), [
    "resources/remover.ts",
  ]);
  // A prune is a POST, which the types cannot tell from any other.
  const prunes = files.filter((file) => /path: [`"][^`"]*\/prune/.test(Deno.readTextFileSync(resolve(SOURCE, file))));
  assert.deepEqual(prunes, ["engine/docker_objects.ts"]);
});

Deno.test("the plan cannot see where a resource came from", () => {
  const reading = files.filter((file) => file.startsWith("gc/"))
    .filter((file) => /\borigin\b|"door"|"adopted"/.test(Deno.readTextFileSync(resolve(SOURCE, file))));
  assert.deepEqual(reading, []);
});

Deno.test("a warm `bosn run` loads no library, since `node:fs` alone takes longer than the rest of its start", () => {
  const loaded = new Set(["cli/main.ts", "cli/verbs/run.ts"]);
  const libraries = [];
  for (const file of loaded) {
    for (const [, path] of Deno.readTextFileSync(resolve(SOURCE, file)).matchAll(/^import (?!type )[^"]*"(.*)";/gm)) {
      if (path.startsWith(".")) loaded.add(relative(SOURCE, resolve(SOURCE, dirname(file), path)));
      else libraries.push(`${file}: ${path}`);
    }
  }
  assert.ok(loaded.has("cli/client.ts"));
  assert.deepEqual(libraries, []);
});
