import assert from "node:assert/strict";
import { EngineApi } from "../../src/engine/api.ts";
import type { BuildEvent } from "../../src/engine/build_event.ts";
import { pullImage } from "../../src/engine/pull/pull.ts";

Deno.test("a pull sums its layers, and an error inside a 200 stream fails it", async () => {
  const frames = [
    { id: "a", status: "Downloading", progressDetail: { current: 1, total: 10 } },
    { id: "b", status: "Downloading", progressDetail: { current: 2, total: 20 } },
    { id: "a", status: "Download complete", progressDetail: {} },
    { errorDetail: { message: "write /data/layer: no space left on device" } },
  ];
  const body = frames.map((frame) => JSON.stringify(frame)).join("\r\n");
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => new Response(body));
  const events: BuildEvent[] = [];
  const pulling = pullImage(new EngineApi({ transport: "tcp", hostname: "127.0.0.1", port: server.addr.port }), {
    reference: "r.test/app",
    host: { os: "linux", uid: 0, gid: 0, env: { HOME: "/nonexistent" } },
    signal: new AbortController().signal,
    onEvent: (event) => events.push(event),
  });
  await assert.rejects(pulling, { code: "image.pull_failed", message: /r\.test\/app:latest: .*no space left/ });
  assert.deepEqual(
    events.map((event) =>
      event.type === "progress" ? `${event.current}/${event.total}` : event.type === "step" && event.state
    ),
    ["started", "1/10", "3/30", "12/30", "failed"],
  );
});
