import assert from "node:assert/strict";
import { patchJson } from "../../src/cli/integrations/hook/json_patch.ts";
import { preamble, toAppend } from "../../src/cli/integrations/hook/preamble.ts";
import { isSettings, withHook, withoutHook } from "../../src/cli/integrations/hook/settings.ts";

const COMMAND = "bosn :hook || true";
const theirs = { type: "command", command: "echo bosn hook" };

Deno.test("installing is idempotent, and removing undoes it", () => {
  const cases = [
    {},
    { z: 1, permissions: { deny: ["Bash(docker *)"] }, a: null },
    { hooks: { Stop: [], SessionStart: [{ matcher: "startup", hooks: [theirs] }, "odd"] }, z: 1 },
  ];
  for (const settings of cases) {
    const installed = withHook(withHook(settings, "/old/bosn :hook || true"), COMMAND);
    assert.deepEqual(withHook(installed, COMMAND), installed);
    assert.equal(JSON.stringify(installed).match(/:hook/g)?.length, 3);
    assert.equal(JSON.stringify(withoutHook(installed)), JSON.stringify(settings));
  }
});

Deno.test("no event that can decide a permission is hooked", () => {
  assert.deepEqual(Object.keys(withHook({}, COMMAND).hooks ?? {}), ["SessionStart", "SubagentStart", "SessionEnd"]);
});

Deno.test("a handler that shares a group with ours stays", () => {
  const settings = (...hooks: object[]) => ({ hooks: { SessionEnd: [{ matcher: "other", hooks }] } });
  assert.deepEqual(withoutHook(settings(theirs, { command: "bosn hook" })), settings(theirs));
});

Deno.test("settings of another shape are refused", () => {
  for (const value of [null, [], "x", { hooks: [] }, { hooks: { SessionEnd: {} } }]) assert.ok(!isSettings(value));
});

Deno.test("the preamble is added once, and again only if another session came between", () => {
  const [a, b] = ["a", "b"].map((session) => preamble(session, "/state", ["bosn"]));
  const cases = [["", a], ["export X=1", `\n${a}`], [`${a}export X=1\n`, ""], [a + b, a]];
  for (const [existing, want] of cases) assert.equal(toAppend(existing, a), want);
});

Deno.test("the preamble succeeds without bosn, and keeps an id as text", () => {
  const id = `a'; exit 2; $(exit 2)`;
  const script = `set -eu; ${
    preamble(id, "/no such/state", ["/no such/bosn"])
  }printf %s "$BOSN_SESSION_ID \${DOCKER_HOST-direct}"`;
  const { stdout, stderr } = new Deno.Command("/bin/sh", { args: ["-c", script], clearEnv: true }).outputSync();
  assert.deepEqual([new TextDecoder().decode(stdout), stderr.length], [`${id} direct`, 0]);
});

Deno.test("adding and removing the hook leaves the rest of the text byte for byte", () => {
  const texts = [
    "{}",
    '{ "big": 12345678901234567890, "f": 1.0,"e":"\\u00e9" }\r\n',
    '{\n\t"hooks": {}\n}',
    '{"hooks": { "SessionStart": [ ], "Stop": [] }, "z": 1}',
    `{\n  "hooks": {\n    "SessionEnd": [ { "hooks": [${JSON.stringify(theirs)}] } ]\n  }\n}\n`,
  ];
  for (const text of texts) {
    const before = JSON.parse(text);
    const installed = patchJson(text, before, withHook(before, COMMAND));
    assert.deepEqual(JSON.parse(installed), withHook(before, COMMAND));
    assert.equal(patchJson(installed, JSON.parse(installed), withoutHook(JSON.parse(installed))), text);
  }
});
