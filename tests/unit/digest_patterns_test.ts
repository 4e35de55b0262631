import assert from "node:assert/strict";
import * as fc from "fast-check";
import { BosnError } from "../../src/base/errors.ts";
import { expand } from "../../src/sandbox/digest/expand.ts";
import { parseIgnoreFile } from "../../src/sandbox/digest/ignore.ts";
import { Pacer } from "../../src/sandbox/digest/pacer.ts";
import { reachOf } from "../../src/sandbox/digest/reach.ts";

function scopeOf(rules: string, path: string) {
  return path.split("/").reduce((scope, name) => scope.inside(name), parseIgnoreFile(rules, ".dockerignore"));
}

const ignores: [rules: string, ignored: string, kept: string][] = [
  ["*.log", "a.log a.log/x", "d/a.log a.LOG"],
  ["**/tmp", "tmp a/b/tmp/c", "atmp"],
  ["**.bak", "a.bak d/a.bak", "a.bak2"],
  ["d/**", "d/a d/a/b", "d"],
  ["d/**/x", "d/x d/a/b/x", "d/ax"],
  ["  /d/./e/../f/  \r", "d/f", "d/e"],
  ["c++\napp/(admin)", "c++ app/(admin)/x", "c cc app/admin"],
  ["[^a-c]?", "d😀 zz", "az d"],
  ["\\[id\\]", "[id]", "i"],
  ["#a\n #b", "#b", "#a"],
  ["*\n! src\nsrc/*.o", "a src/a.o", "src src/a.c"],
  ["!a\na", "a", "b"],
  [".\n/\n../a", "", "a"],
];
for (const [rules, ignored, kept] of ignores) {
  Deno.test(`ignore rules ${JSON.stringify(rules)}`, () => {
    const paths = `${ignored} ${kept}`.trim().split(" ");
    assert.equal(paths.filter((path) => scopeOf(rules, path).ignored).join(" "), ignored);
  });
}

Deno.test("an ignored directory is sealed unless a later ! line can reach into it", () => {
  const sealed = ["d", "d\n!e/x", "!d/x\nd", "d\n!*.md", "d\n!d/x", "d\n!**/x"].map((rules) =>
    scopeOf(rules, "d").sealed
  );
  assert.deepEqual(sealed, [true, true, true, true, false, false]);
});

Deno.test("on Windows a backslash separates", () => {
  assert.ok(parseIgnoreFile("bin\\out", "", true).inside("bin").ignores("out"));
});

const VALUES: Record<string, string | null> = { F: "a/b.tar.gz", EMPTY: "", UNKNOWN: null };
const expansions: [word: string, want: string | null][] = [
  ["$F-${F}$UNSET$", "a/b.tar.gz-a/b.tar.gz$"],
  [`'$F'"$EMPTY\\"\\x"\\$F`, '$F"\\x$F'],
  ["${EMPTY:-x}|${EMPTY-x}|${UNSET-${UNSET:-y}}", "x||y"],
  ["${EMPTY:+x}|${EMPTY+x}|${UNSET+x}", "|x|"],
  ["${F#*.}|${F##*.}|${F%.*}|${F%%.*}|${F#z}", "tar.gz|gz|a/b.tar|a/b|a/b.tar.gz"],
  ["${F/a/x}|${F//a/x}|${F/\\//-}|${F/.*/}", "x/b.tar.gz|x/b.txr.gz|a-b.tar.gz|a/b"],
  ["${F:?needed}", "a/b.tar.gz"],
  ["${EMPTY:?needed}", null],
  ["${UNKNOWN:-x}", null],
  ["${F", null],
  ["'open", null],
];
for (const [word, want] of expansions) {
  Deno.test(`expanding ${word}`, () => assert.equal(expand(word, "\\", (name) => VALUES[name]), want));
}

const soup = (pieces: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...pieces), { maxLength, size: "max" }).map((parts) => parts.join(""));

function toleratingRefusal(error: unknown): void {
  if (!(error instanceof BosnError)) throw error;
}

function trace(dockerfile: string) {
  const imageFacts = () => Promise.resolve({ id: "1", env: ["A=a"], onBuild: ["COPY --from=x $A /"] });
  const options = { dockerfile: "Dockerfile", buildArgs: {}, enginePlatform: "linux/amd64", imageFacts };
  return reachOf(dockerfile, { ...options, pacer: new Pacer() }).catch(toleratingRefusal);
}

Deno.test("fuzz: any Dockerfile is read or refused", async () => {
  const keyword = fc.constantFrom("FROM x", "FROM a AS x", "COPY ", "ADD ", "ARG A=", "ENV ", "RUN ", "ONBUILD COPY ");
  const pieces = [..."aA  =\"'\\`[],$}#%/*\r😀", "${A", ":-", "<<", "--from=", "--mount=", "src=", "http://", "\na\n"];
  const lines = fc.array(fc.tuple(keyword, soup(pieces, 10)).map((parts) => parts.join("")), { maxLength: 4 });
  const property = fc.asyncProperty(lines, async (lines) => void await trace(["FROM a", ...lines].join("\n")));
  await fc.assert(property, { seed: 1, numRuns: 5000 });
});

Deno.test("fuzz: a pattern matches as the equivalent regular expression does", async () => {
  const regular: Record<string, string> = { "*": "[^/]*", "?": "[^/]", "[a-b]": "[a-b]", "**": "(.*/)?" };
  const name = soup(["a", "b", "c"], 3).filter((name) => name !== "");
  const glob = soup(["a", "b", "*", "?", "[a-b]"], 3).filter((glob) => glob !== "" && !glob.includes("**"));
  const pattern = fc.tuple(fc.array(fc.oneof(glob, fc.constant("**/")), { maxLength: 2 }), glob)
    .map(([head, last]) => head.map((part) => part === "**/" ? part : `${part}/`).join("") + last);
  const property = fc.property(pattern, fc.array(name, { minLength: 1, maxLength: 4 }), (pattern, names) => {
    const source = pattern.replace(/\*\*\/|\*|\?|\[a-b\]/g, (piece) => regular[piece.replace("/", "")] ?? "");
    assert.equal(scopeOf(pattern, names.join("/")).ignored, new RegExp(`^${source}(/.*)?$`).test(names.join("/")));
  });
  await fc.assert(property, { seed: 2, numRuns: 3000 });
});

Deno.test("fuzz: nothing under a sealed directory is kept", async () => {
  const path = fc.array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 }).map((names) =>
    names.join("/")
  );
  const property = fc.property(soup([..."aab**/!?[]^-\\\n\n", "\n!"], 14), path, path, (rules, directory, below) => {
    try {
      assert.ok(!scopeOf(rules, directory).sealed || scopeOf(rules, `${directory}/${below}`).ignored);
    } catch (error) {
      toleratingRefusal(error);
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 5000 });
});

Deno.test("input built to explode is dealt with quickly", async () => {
  const started = performance.now();
  assert.ok(!scopeOf(`${"*a".repeat(200)}b\n${"**/a/".repeat(200)}b`, `${"a/".repeat(100)}${"a".repeat(250)}`).ignored);
  await trace(`FROM a\n${"ENV A=$A$A\n".repeat(100)}COPY $A /`);
  await trace(`FROM a\nENV A=${"a".repeat(50_000)}\nCOPY \${A//${"*a".repeat(100)}b/x} /`);
  await trace(`FROM a\nCOPY ${"${B:-".repeat(100_000)} /`);
  await trace(`FROM a\n${"RUN a << b\n".repeat(30_000)}`);
  await trace(`FROM a\n${"ONBUILD ".repeat(100_000)}`);
  await trace(`FROM a AS s\n${"FROM s AS s\n".repeat(999)}COPY $B /`);
  await trace(`FROM a\nRUN ${" ".repeat(500_000)}x\\${"\t".repeat(400_000)}y`);
  assert.ok(performance.now() - started < 10_000);
});
