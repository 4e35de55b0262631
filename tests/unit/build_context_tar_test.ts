import assert from "node:assert/strict";
import { unpackTar } from "modern-tar";
import { concat } from "../../src/base/byte_stream.ts";
import { contextTar } from "../../src/sandbox/build/context_tar.ts";
import type { BuildInputs } from "../../src/sandbox/digest/inputs.ts";
import { inputsOf } from "../support/build_inputs.ts";

const tarOf = async (inputs: BuildInputs) => concat(await Array.fromAsync(contextTar(inputs).chunks));

Deno.test("the tar holds the entries, owned by root, and is the same each time", async () => {
  const long = `d/${"é".repeat(110)}`;
  const before = Date.now() - 50;
  const inputs = inputsOf("FROM scratch", { "d/": "", [long]: { text: "hi", mode: 0o700 }, link: { link: long } });
  Deno.utimeSync(`${inputs.contextPath}/${long}`, 1, 1);
  const tar = await tarOf(inputs);
  const headers = (await unpackTar(tar)).map(({ header }) => header);
  assert.deepEqual(headers.map(({ name, mode, uid, linkname }) => [name, mode, uid, linkname || ""]), [
    ["./", 0o755, 0, ""],
    ["d/", 0o755, 0, ""],
    [long, 0o700, 0, ""],
    ["link", 0o777, 0, long],
  ]);
  assert.ok(Number(headers[2]?.mtime) >= before, "a backdated file carries the time it really changed");
  assert.deepEqual(await tarOf(inputs), tar);
});

const changes: Record<string, (path: string) => void> = {
  "edited": (path) => Deno.writeTextFileSync(path, "new"),
  "longer": (path) => Deno.writeTextFileSync(path, "older"),
  "shorter": (path) => Deno.writeTextFileSync(path, "o"),
  "gone": (path) => Deno.removeSync(path),
  "now a directory": (path) => (Deno.removeSync(path), Deno.mkdirSync(path)),
};
for (const [name, change] of Object.entries(changes)) {
  Deno.test(`a file that is ${name} ends the tar with an error`, async () => {
    const inputs = inputsOf("", { file: "old" });
    change(`${inputs.contextPath}/file`);
    await assert.rejects(tarOf(inputs), { code: "context.changed", message: /^file changed/ });
  });
}

Deno.test("files are read only as fast as the tar is, and a reader may stop early", async () => {
  const inputs = inputsOf("", { a: "x".repeat(12 << 20), z: "old" });
  const { chunks } = contextTar(inputs);
  for await (const _ of chunks) break;
  await assert.rejects(async () => {
    for await (const _ of chunks) {
      await new Promise((resolve) => setTimeout(resolve));
      Deno.writeTextFileSync(`${inputs.contextPath}/z`, "new");
    }
  }, { code: "context.changed" });
});
