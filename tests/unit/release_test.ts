import assert from "node:assert/strict";
import { encode } from "../../src/base/text.ts";
import { readEmbedded } from "../../tools/release/embedded.ts";
import { omissions } from "../../tools/release/omissions.ts";

const SOURCES = {
  "main.ts": 'import * as v from "valibot";\nawait load<typeof import("./src/a.ts")>("a.ts");',
  "src/a.ts": 'import {\n  b,\n} from "@scope/wire/reader";\nimport "node:fs";\nexport const a: number = 1;',
};
const program = {
  entryPoint: "main.ts",
  sources: new Map(Object.entries(SOURCES)),
  imports: { "valibot": "npm:valibot@1.0.0", "@scope/wire": "npm:@scope/wire@2.0.0", "unused": "npm:unused@1.0.0" },
};
const fileOf = (text: string, transpiled = true) => ({ bytes: encode(text), transpiled });
const WHOLE = {
  "main.ts": fileOf(SOURCES["main.ts"]),
  "src/a.ts": fileOf(SOURCES["src/a.ts"]),
  "npm/valibot/1.0.0/package.json": fileOf("{}"),
  "npm/@scope/wire/2.0.0/package.json": fileOf("{}"),
};

const cases = [
  ["nothing, if it is whole", {}, []],
  ["a module", { "src/a.ts": null }, ["main.ts loads src/a.ts, which is not embedded", "src/a.ts is not embedded"]],
  ["an edit", { "src/a.ts": fileOf("") }, ["src/a.ts differs from its source"]],
  ["TypeScript", { "src/a.ts": fileOf(SOURCES["src/a.ts"], false) }, ["src/a.ts is embedded as data, not as a module"]],
  ["a package", { "npm/@scope/wire/2.0.0/package.json": null }, ["the package @scope/wire@2.0.0 is not embedded"]],
] as const;
for (const [name, change, want] of cases) {
  Deno.test(`the check of an executable finds: ${name}`, () => {
    const files = new Map(Object.entries({ ...WHOLE, ...change }).filter(([, file]) => file));
    assert.deepEqual(omissions(program, { entryPoint: "main.ts", files }), want);
  });
}

Deno.test("a bare runtime does not pass for an executable of ours", () => {
  assert.throws(() => readEmbedded(encode("code d3n0l4nd more code")), /holds no program/);
});
