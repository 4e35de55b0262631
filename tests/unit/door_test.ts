import assert from "node:assert/strict";
import * as fc from "fast-check";
import { concat } from "../../src/base/byte_stream.ts";
import { encode } from "../../src/base/text.ts";
import { unnamedProjectDirectory } from "../../src/compose/files.ts";
import { chooseName } from "../../src/compose/project_name.ts";
import { FrameReader, MessageReader } from "../../src/door/buildkit/grpc_frames.ts";
import { mergeAt, parseObject } from "../../src/door/json_body.ts";
import { selectionOf } from "../../src/door/prune_filters.ts";

Deno.test("a prune's filters narrow it as Docker's do, and an unknown one refuses it", () => {
  const now = Date.parse("2030-01-01T00:00:00Z");
  const hourOld = { labels: { team: "a=b" }, createdAt: now - 3_600_000, nameless: false };
  const cases = [
    ["container", {}, 44, true],
    ["container", { label: ["team=a=b"] }, 44, true],
    ["container", { label: { team: true, other: true } }, 44, false],
    ["container", { "label!": ["team"] }, 44, false],
    ["container", { until: ["30m"] }, 44, true],
    ["container", { until: ["1h30m"] }, 44, false],
    ["container", { until: ["2029-12-31T22:00:00Z"] }, 44, false],
    ["container", { until: ["soon"] }, 44, "refused"],
    ["container", { name: ["x"] }, 44, "refused"],
    ["image", {}, 44, false],
    ["image", { dangling: ["false"] }, 44, true],
    ["volume", {}, 41, true],
    ["volume", {}, 42, false],
    ["volume", { all: ["true"] }, 42, true],
    ["build-cache", { label: ["team"] }, 44, "refused"],
  ] as const;
  for (const [kind, filters, minor, want] of cases) {
    const selection = selectionOf(kind, JSON.stringify(filters), minor, now);
    assert.equal("refusal" in selection ? "refused" : selection.matches(hourOld), want, JSON.stringify(filters));
  }
});

Deno.test("a request keeps its 64-bit numbers and its spelling when labels are added", () => {
  const body = parseObject('{"labels":{"a":"1"},"Memory":9223372036854775807}')!;
  mergeAt(body, "Labels", { b: "2" });
  assert.equal(JSON.stringify(body), '{"labels":{"a":"1","b":"2"},"Memory":9223372036854775807}');
});

Deno.test("gRPC messages are read whole however frames and chunks cut them", () => {
  const header = (length: number, ...rest: number[]) => Uint8Array.of(0, length >> 8, length & 255, ...rest);
  const cut = (bytes: Uint8Array, size: number) =>
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) => bytes.subarray(i * size, (i + 1) * size));
  const size = fc.integer({ min: 1, max: 300 });
  const property = fc.property(fc.array(fc.uint8Array({ maxLength: 200 })), size, size, (messages, frame, chunk) => {
    const data = concat(messages.flatMap((message) => [Uint8Array.of(0, 0, 0, 0, message.length), message]));
    const frames = cut(data, frame).flatMap((part) => [header(part.length, 0, 0, 0, 0, 0, 3), part]);
    const wire = concat([encode("HTTP/1.1 101\r\n\r\n"), ...frames, header(0, 1, 5, 0, 0, 0, 3)]);
    const [reader, call] = [new FrameReader(/\r\n\r\n/, "engine"), new MessageReader()];
    const read = cut(wire, chunk).flatMap((part) => reader.read(part));
    assert.deepEqual(read.flatMap(({ data }) => data ? call.read(data) : []), messages);
    assert.deepEqual([read.at(-1).ends, concat(read.map(({ bytes }) => bytes))], [true, wire]);
  });
  fc.assert(property, { seed: 7 });
});

Deno.test("whatever is not HTTP/2 passes the frame reader unchanged", () => {
  const property = fc.property(fc.array(fc.uint8Array({ maxLength: 40 })), (chunks) => {
    const wire = [encode("SM\r\n\r\n"), Uint8Array.of(0, 0, 2, 1, 4, 0, 0, 0, 1), ...chunks];
    const reader = new FrameReader(/SM\r\n\r\n/, "client");
    assert.deepEqual(
      concat([...wire, null].flatMap((part) => reader.read(part)).map(({ bytes }) => bytes)),
      concat(wire),
    );
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

Deno.test("a Compose project keeps its usual name unless another directory has it", () => {
  const cases = [
    [{}, {}, "app"],
    [{}, { app: "elsewhere" }, "own"],
    [{ reserved: true }, { app: "here" }, "app"],
    [{}, { app: "here", own: "perhaps-here" }, "own"],
    [{ reserved: true }, {}, "own"],
    [{ remembered: "own" }, {}, "own"],
    [{}, { app: "perhaps-elsewhere" }, "own"],
    [{ remembered: "app" }, { app: "perhaps-elsewhere" }, "app"],
    [{ remembered: "app" }, { app: "elsewhere" }, "own"],
    [{ remembered: "own" }, { app: "elsewhere", own: "elsewhere" }, "second"],
    [{ remembered: "old" }, { old: "here" }, "old"],
    [{ remembered: "old" }, {}, "app"],
    [{ former: ["old"] }, { old: "perhaps-here" }, "old"],
    [{ former: ["old"] }, { old: "perhaps-elsewhere" }, "app"],
  ] as const;
  for (const [facts, holders, want] of cases) {
    const free = { usual: "app", own: ["own", "second"], former: [], reserved: false };
    const { name } = chooseName({ ...free, ...facts, holderOf: (one) => holders[one] ?? "nobody" });
    assert.equal(name, want, JSON.stringify([facts, holders]));
  }
});

Deno.test("a project that the user has named, in any of Compose's ways, is left to them", () => {
  const cases: [files: Record<string, string>, env: Record<string, string>, args: string[], unnamed: boolean][] = [
    [{}, {}, ["up"], true],
    [{}, {}, ["run", "-p", "80:80", "web"], true],
    [{}, {}, ["-p", "mine", "up"], false],
    [{}, {}, ["--profile", "x", "--project-name=mine", "up"], false],
    [{}, { COMPOSE_PROJECT_NAME: "mine" }, ["up"], false],
    [{ ".env": "\uFEFFCOMPOSE_PROJECT_NAME=mine\r\n" }, {}, ["up"], false],
    [{ "compose.yaml": "\uFEFFname: mine\r\n" }, {}, ["up"], false],
    [{ "compose.yaml": '{\n  "name": "mine",\n  "services": {}\n}' }, {}, ["up"], false],
    [{ ".env": "\uFEFFCOMPOSE_FILE='other.yaml'\r\n", "other.yaml": "services: {}" }, {}, ["up"], true],
    [{ ".env": "COMPOSE_FILE=other.yaml", "other.yaml": "name: mine" }, {}, ["up"], false],
    [{ ".env": "COMPOSE_PROJECT_NAME=\nOTHER=1" }, {}, ["up"], true],
    [{}, {}, ["-f", "-", "up"], true],
    [{}, {}, ["-f", "oci://registry.test/app", "up"], false],
    [{ "compose.override.yaml": "name: mine\n" }, {}, ["up"], false],
  ];
  for (const [files, env, args, unnamed] of cases) {
    const directory = Deno.makeTempDirSync();
    for (const [name, text] of Object.entries({ "compose.yaml": "volumes:\n  v:\n    name: x\n", ...files })) {
      Deno.writeTextFileSync(`${directory}/${name}`, text);
    }
    const found = unnamedProjectDirectory(directory, env, args);
    assert.equal(found, unnamed ? directory : undefined, JSON.stringify([files, env, args]));
    Deno.removeSync(directory, { recursive: true });
  }
});
