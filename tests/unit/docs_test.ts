// The manual's tables and examples, held to the code.
import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import { parse } from "smol-toml";
import { EXIT_BY_CODE } from "../../src/base/errors.ts";
import { GLOBAL_FLAGS, RESERVED, SCOPING_FLAGS, VERBS } from "../../src/cli/verb_table.ts";
import { parseManifest } from "../../src/config/manifest/manifest.ts";
import { resolvePolicy } from "../../src/config/policy/policy.ts";
import { defaultPolicy, POLICY_KEYS } from "../../src/config/policy/policy_keys.ts";
import { manifestSchema, SCHEMA_FILE } from "../../tools/schema.ts";

const ROOT = join(import.meta.dirname!, "../..");
const find = (...patterns: string[]) => globSync(patterns, { cwd: ROOT });
const read = (path: string) => Deno.readTextFileSync(join(ROOT, path)).replaceAll("\r\n", "\n");
const PAGES = find("README.md", "CHANGELOG.md", "docs/**/*.md", "examples/**/*.md");
const SCHEMA = JSON.parse(Deno.readTextFileSync(SCHEMA_FILE));

const section = (page: string, heading: string) => read(page).split(`\n## ${heading}\n`)[1].split("\n## ")[0];
const quoted = (text: string) => [...text.matchAll(/`([^`]+)`/g)].map(([, code]) => code);
const flagsIn = (text: string) => [...text.matchAll(/`--([\w-]+)/g)].map(([, name]) => name);
const assertSame = (shown: string[], real: readonly string[], message?: string) =>
  assert.deepEqual(shown.toSorted(), real.toSorted(), message);

/** The table rows that start with code, and the first word of that code. */
function rows(text: string) {
  return text.split("\n").filter((line) => line.startsWith("| `")).map((line) => {
    const cells = line.split(/(?<!\\)\|/).slice(1, -1).map((cell) => cell.trim());
    return { name: quoted(cells[0])[0].split(" ")[0], cells };
  });
}

Deno.test("docs/commands.md has every verb with its flags", () => {
  const flagsUnder = (heading: string) =>
    rows(section("docs/commands.md", heading)).flatMap(({ cells }) => flagsIn(cells[0]));
  assertSame(flagsUnder("Flags"), Object.keys(GLOBAL_FLAGS));
  assertSame(flagsUnder("Selectors"), ["stack", "image", ...Object.keys(SCOPING_FLAGS)]);

  const verbs = section("docs/commands.md", "Verbs");
  assertSame(rows(verbs).map(({ name }) => name), VERBS.map(({ name }) => name));
  for (const { name, cells: [, , flags] } of rows(verbs)) {
    const real = Object.entries(VERBS.find((verb) => verb.name === name)!.flags).filter(([, { help }]) => help);
    const shown = [...flagsIn(flags), ...flags.includes("selectors") ? flagsUnder("Selectors") : []];
    assertSame(shown, real.map(([flag]) => flag), `the flags of ${name}`);
  }
  assertSame(quoted(/The exceptions are [^.]*/.exec(read("docs/commands.md"))![0]), RESERVED);
});

Deno.test("docs/errors.md has every code with its exit status", () => {
  assertSame(rows(section("docs/errors.md", "Codes")).map(({ name }) => name), Object.keys(EXIT_BY_CODE));
  assertSame(
    rows(section("docs/errors.md", "Exit statuses"))
      .flatMap(({ cells }) => quoted(cells[0]).map((code) => `${code} ${parseInt(cells[1])}`)),
    Object.entries(EXIT_BY_CODE).filter(([, status]) => status !== 1).map(([code, status]) => `${code} ${status}`),
  );
});

Deno.test("docs/metrics.md has every metric", () => {
  assertSame(
    rows(section("docs/metrics.md", "Names")).flatMap(({ cells }) => quoted(cells[0])),
    [...read("src/daemon/views/metrics.ts").matchAll(/\bmetric\(\s*"(\w+)"/g)].map(([, name]) => name),
  );
});

Deno.test("docs/policy.md has every key with its default", () => {
  const keys = rows(read("docs/policy.md"));
  assertSame(keys.map(({ name }) => name), POLICY_KEYS);
  const stated = keys.flatMap(({ name, cells }) => quoted(cells[1]).map((value) => `${name} = "${value}"`));
  assert.equal(stated.length, keys.length - 7, "four defaults depend on the machine, and three are empty");
  assert.deepEqual(resolvePolicy({ path: "docs", text: stated.join("\n") }, [], 2).values, defaultPolicy(2));
});

Deno.test("docs/manifest.md has every key", () => {
  const under = (heading: string) =>
    rows(section("docs/manifest.md", heading)).flatMap(({ cells }) => quoted(cells[0]));
  const keysOf = (table: string) => Object.keys(SCHEMA.properties[table].additionalProperties.properties);
  assertSame([...under("Top level"), ...under("Stack")], Object.keys(SCHEMA.properties));
  const tables = { Stack: "stack", Volume: "volumes", Mount: "mounts", Task: "task" };
  for (const [heading, table] of Object.entries(tables)) assertSame(under(heading), keysOf(table));
});

Deno.test("docs/architecture.md has every layer, and names only files that exist", () => {
  const layers = rows(section("docs/architecture.md", "Layers")).map(({ name }) => name);
  assertSame(layers, [...Deno.readDirSync(join(ROOT, "src"))].map(({ name }) => name));
  const files = quoted(read("docs/architecture.md")).filter((code) => /^\w+\/.*\.ts$/.test(code));
  assert.deepEqual(files.filter((file) => !existsSync(join(ROOT, "src", file))), []);
});

Deno.test("every link between files of the repository leads to a file, and to a heading there", () => {
  const slug = (heading: string) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-");
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const path = file ? join(dirname(page), file) : page;
      const headings = () => [...read(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) => slug(heading));
      return existsSync(join(ROOT, path)) && (!anchor || headings().includes(anchor)) ? [] : [`${page}: ${link}`];
    })
  );
  assert.deepEqual(broken, []);
});

Deno.test("every manifest and policy file that is shown is valid, to the JSON Schema too", () => {
  const shown = [
    ...PAGES.flatMap((path) => [...read(path).matchAll(/^```toml\n(.*?)^```/gms)].map(([, text]) => ({ path, text }))),
    ...find("bosn.toml", "{examples,fixtures}/*/{bosn,config}.toml").map((path) => ({ path, text: read(path) })),
  ];
  assert.ok(shown.length >= 12);
  for (const { path, text } of shown) {
    if (Object.keys(parse(text)).some((key) => ["policy", ...POLICY_KEYS].includes(key))) {
      resolvePolicy({ path, text }, [], 2);
    } else {
      parseManifest(path, text, ROOT);
      assert.deepEqual(new Validator(SCHEMA, "7").validate(parse(text)).errors, [], path);
    }
  }
});

Deno.test("bosn.schema.json is current, and agrees with the validator", () => {
  assert.deepEqual(SCHEMA, manifestSchema(), "run `deno task schema`");
  const cases: [line: string, valid: boolean][] = [
    ['setup = "one"', true],
    ['user = 1000\nready_timeout = "5m"\nenv = { A = 1.5, B = true }', true],
    ['task."test:unit".cmd = "x"\ninside.env_passthrough = ["KEY"]', true],
    ['imgae = "x"', false],
    ["setup = [1]", false],
    ['ports = ["3000"]', false],
    ["env.A = [1]", false],
    ['volumes.v.scope = "global"', false],
    ['volumes."a b" = {}', false],
    ['mounts.m = { source = "." }', false],
    ['workdir = "relative"', false],
    ['task."-x".cmd = "x"', false],
    ['inside.start = "x"', false],
  ];
  for (const [line, valid] of cases) {
    const text = `image = "x"\n${line}`;
    assert.equal(new Validator(SCHEMA, "7").validate(parse(text)).valid, valid, line);
    (valid ? assert.doesNotThrow : assert.throws)(() => parseManifest("bosn.toml", text, ROOT));
  }
});
