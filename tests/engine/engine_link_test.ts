import assert from "node:assert/strict";
import { EngineLink } from "../../src/daemon/app/engine_link.ts";
import { currentHost } from "../../src/base/platform/host.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { sharedEngine } from "../support/engine.ts";

Deno.test("a new engine_timeout reaches the one runtime, and makes no second one", async () => {
  const host = { ...currentHost(), env: { DOCKER_HOST: `unix://${(await sharedEngine()).socketPath}` } };
  using registry = Registry.openForWriting(statePaths(host, Deno.makeTempDirSync()));
  let timeoutMs = 30_000;
  const link = new EngineLink({
    registry,
    timeoutMs: () => timeoutMs,
    create: (engine) => ({ store: { engine } }),
    recover: () => Promise.resolve(),
    onReached() {},
  });
  const first = await link.forCaller(host);
  timeoutMs = 40_000;
  assert.equal(await link.forMaintenance(host), first);
  assert.equal(first.store.engine.api.timeoutMs, 40_000);
});
