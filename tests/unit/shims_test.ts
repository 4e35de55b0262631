import assert from "node:assert/strict";
import { judgeShims } from "../../src/cli/shims/finding.ts";
import { shimDirectory, shimFile, shimText } from "../../src/cli/shims/shim_text.ts";

Deno.test("where the shims go", () => {
  const cases = [
    ["linux", { HOME: "/h" }, "/h/.bosn/shims"],
    ["darwin", { HOME: "/h", BOSN_SHIM_DIR: "/s" }, "/s"],
    ["windows", { LOCALAPPDATA: "C:\\l" }, "C:\\l\\bosn\\shims"],
    ["windows", { USERPROFILE: "C:\\u" }, "C:\\u\\AppData\\Local\\bosn\\shims"],
  ] as const;
  for (const [os, env, want] of cases) assert.equal(shimDirectory({ os, env, uid: null, gid: null }), want);
});

Deno.test("a Windows shim is a batch file whose paths are quoted", () => {
  const installation = { compiled: true, executable: "C:\\100% a&b\\bosn.exe", root: "" };
  const lines = shimText({ os: "windows" }, "docker-compose", installation).split("\r\n");
  assert.equal(shimFile({ os: "windows" }, "docker-compose"), "docker-compose.cmd");
  assert.ok(lines.includes("rem bosn-shim: docker-compose"));
  assert.ok(lines.includes('"C:\\100%% a&b\\bosn.exe" ":docker" "compose" %*'));
});

Deno.test("what doctor says of the shims", () => {
  const cases = [
    ["missing", false, "ok", []],
    ["installed", true, "ok", []],
    ["installed", false, "warn", [`export PATH='/a b':"$PATH"`]],
    ["outdated", true, "warn", ["bosn shims install"]],
    ["foreign", false, "warn", []],
  ] as const;
  for (const [state, active, ...want] of cases) {
    const shims = [{ name: "docker", path: "/a b/docker", state, active }] as const;
    const { level, commands } = judgeShims({ os: "linux" }, { directory: "/a b", shims });
    assert.deepEqual([level, commands], want, state);
  }
});
