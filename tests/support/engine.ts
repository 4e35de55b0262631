import { borrowEngine, type DevEngine } from "../../tools/engine/dev_engine.ts";

export { type DevEngine, type PrivateEngine, startPrivateEngine } from "../../tools/engine/mod.ts";

/** The engine of the whole run. Other tests use it at the same time, and it may be the developer's own. */
export function sharedEngine(): Promise<DevEngine> {
  const engine = borrowEngine();
  if (engine) return Promise.resolve(engine);
  return Promise.reject(
    new Error("This test needs an engine. Run it as `deno task test FILE`, and keep it outside tests/unit."),
  );
}
