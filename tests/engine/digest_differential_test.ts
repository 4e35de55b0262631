// DIGEST_CASES=300 runs more cases, and DIGEST_SEED other ones.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { hasCode } from "../../src/base/errors.ts";
import { sha256 } from "../../src/base/hash.ts";
import type { InputEntry } from "../../src/sandbox/digest/inputs.ts";
import { type Files, Fixture } from "../../tools/digest_fixture.ts";
import { THOROUGH } from "../support/declare.ts";
import { type DevEngine, sharedEngine } from "../support/engine.ts";

const CASES = Number(Deno.env.get("DIGEST_CASES") ?? (THOROUGH ? 16 : 6));
const SEED = Number(Deno.env.get("DIGEST_SEED") ?? 1);

/** Each path's mode with its hash or target. */
function listing(root: string, below = ""): Record<string, string> {
  const found: Record<string, string> = {};
  for (const { name, isDirectory, isSymlink } of Deno.readDirSync(`${root}/${below}`)) {
    const path = `${root}/${below}${name}`;
    const content = isDirectory ? "" : isSymlink ? Deno.readLinkSync(path) : sha256(Deno.readFileSync(path));
    found[below + name] = `${Deno.lstatSync(path).mode?.toString(8)} ${content}`;
    if (isDirectory) Object.assign(found, listing(root, `${below}${name}/`));
  }
  return found;
}

async function built(engine: DevEngine, dockerfile: string, context: string) {
  const output = `${context}.out`;
  const { code, stderr } = await engine.docker(["build", "-f", dockerfile, "-o", output, context], { check: false });
  return { files: code === 0 ? listing(output) : undefined, stderr };
}

/** Makes a context of nothing but the entries, and returns its Dockerfile, whose own ignore file is empty. */
function materialise(fixture: Fixture, entries: readonly InputEntry[], context: string): string {
  Deno.mkdirSync(context);
  for (const { path, type, mode, content } of entries) {
    if (type === "link") Deno.symlinkSync(content, `${context}/${path}`);
    else if (type === "dir") Deno.mkdirSync(`${context}/${path}`);
    else Deno.copyFileSync(`${fixture.context}/${path}`, `${context}/${path}`);
    if (type !== "link") Deno.chmodSync(`${context}/${path}`, mode);
  }
  Deno.mkdirSync(`${context}.steer`);
  Deno.copyFileSync(`${fixture.context}/Dockerfile`, `${context}.steer/Dockerfile`);
  Deno.writeTextFileSync(`${context}.steer/Dockerfile.dockerignore`, "# nothing\n");
  return `${context}.steer/Dockerfile`;
}

/** False if Docker could not build the case, which then shows little. */
async function compare(engine: DevEngine, files: Files): Promise<boolean> {
  using fixture = new Fixture(files);
  const story = JSON.stringify(files, null, 1);
  const real = await built(engine, `${fixture.context}/Dockerfile`, fixture.context);
  const inputs = await fixture.inputs().catch((error: unknown) => {
    assert.ok(hasCode(error, "context.missing_source") && !real.files, `refused with ${error}: ${story}`);
  });
  if (!inputs?.build || !real.files) return false;
  const { entries } = inputs.build;
  const context = `${fixture.root}/entries`;
  const ours = await built(engine, materialise(fixture, entries, context), context);
  assert.deepEqual(ours.files ?? ours.stderr, real.files, `the entries build something else: ${story}`);
  const copied = Object.values(real.files).join();
  const needless = entries.filter(({ type, content }) => type === "file" && !copied.includes(content));
  assert.deepEqual(needless, [], `Docker did not copy these: ${story}`);
  return true;
}

const directoryName = fc.constantFrom("a", "b", "a.d", "c++");
const fileName = fc.constantFrom("x.txt", "y.txt", "x.md", ".env", "é");
const directory = fc.array(directoryName, { maxLength: 3 }).map((names) => names.map((name) => `${name}/`).join(""));
const file = fc.tuple(directory, fileName).map((parts) => parts.join(""));
const pattern = fc.oneof(
  fc.constantFrom("*", "**/*.md", "*/x.*", "**/b", "a/**", "/b/", "?", "[a-b]/*.txt", "**/.env", "./a/../c++", "*/*/*"),
  file,
  directory.filter((path) => path !== ""),
);
// Docker's versions differ on a `!` line that names a directory, so these name files.
const restored = fc.oneof(file, fc.constantFrom("**/y.txt", "a/*.txt", "*/*/x.md")).map((path) => `!${path}`);

const contexts = fc.record({
  paths: fc.uniqueArray(fc.oneof({ weight: 5, arbitrary: file }, directory), { minLength: 8, maxLength: 25 }),
  links: fc.array(fc.tuple(directory, fc.nat(), fc.boolean()), { maxLength: 2 }),
  ignore: fc.array(fc.oneof(pattern, pattern, restored), { maxLength: 4 }),
  copies: fc.array(fc.tuple(fc.nat(), fc.nat(7)), { minLength: 1, maxLength: 3 }),
}).map(({ paths, links, ignore, copies }): Files => {
  const targets = paths.filter((path) => path !== "");
  const files = Object.fromEntries(targets.map((path) => [path, `contents of ${path}`]));
  links.forEach(([parent, pick, absolute], index) => {
    const up = absolute ? "/" : "../".repeat(parent.split("/").length - 1);
    files[`${parent}link${index}`] = `-> ${up}${targets[pick % targets.length]}`;
  });
  const all = Object.keys(files);
  const lines = copies.map(([pick, form], index) => {
    const path = all[pick % all.length] ?? "";
    const parent = path.slice(0, path.lastIndexOf("/") + 1);
    const forms = [
      path,
      `./${path}`,
      all.at(-1),
      parent || ".",
      `${parent}*.txt`,
      `${parent}[xy].*`,
      ".",
      `/${parent}`,
    ];
    return `COPY ${forms[form]} /${index}/\n`;
  });
  return { ...files, ".dockerignore": ignore.join("\n"), "Dockerfile": `FROM scratch\n${lines.join("")}` };
});

Deno.test("random contexts: the entries are what docker build copies", async () => {
  const engine = await sharedEngine();
  let compared = 0;
  for (const files of await fc.sample(contexts, { seed: SEED, numRuns: CASES })) {
    if (await compare(engine, files)) compared++;
  }
  assert.ok(compared >= CASES / 3, `Docker built only ${compared} of ${CASES} cases`);
});

const subtle: [name: string, dockerfile: string][] = [
  ["the later of ARG and ENV wins", "FROM scratch\nENV F=a\nARG F=b\nCOPY $F /1\nENV F=c G=$F\nCOPY $G /2"],
  ["a stage inherits ARG", "ARG F=a\nFROM scratch AS p\nARG F\nFROM p\nCOPY ${F:-b} /"],
  ["a global ARG needs declaring", "ARG F=a\nFROM scratch\nCOPY ${F:-b} /"],
  ["ONBUILD runs in the child", "FROM scratch AS p\nONBUILD COPY a /\nFROM p\nCOPY b /"],
  ["a path passes through a link", "FROM scratch\nCOPY link/e /"],
];
Deno.test("subtle Dockerfiles: the entries are what docker build copies", async () => {
  const engine = await sharedEngine();
  for (const [name, Dockerfile] of subtle) {
    assert.ok(
      await compare(engine, { a: "a", b: "b", c: "c", "d/e": "e", "d/f": "f", link: "-> d", Dockerfile }),
      name,
    );
  }
});
