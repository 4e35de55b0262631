import assert from "node:assert/strict";
import { judgeShims } from "../../src/cli/doctor/shims_finding.ts";
import { shimDirectory } from "../../src/cli/integrations/shims/shim_text.ts";

Deno.test("where the shims go", () => {
  const cases = [
    ["linux", { HOME: "/h" }, "/h/.bosn/shims"],
    ["darwin", { HOME: "/h", BOSN_SHIM_DIR: "/s" }, "/s"],
  ] as const;
  for (const [os, env, want] of cases) assert.equal(shimDirectory({ os, env, uid: null, gid: null }), want);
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
    const { level, commands } = judgeShims({ directory: "/a b", shims });
    assert.deepEqual([level, commands], want, state);
  }
});
