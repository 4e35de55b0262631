// The `gc` use case, and the pass that other use cases wait for.
import { within } from "../../base/abort.ts";
import { MINUTE, SECOND } from "../../base/clock.ts";
import { BosnError, hasCode } from "../../base/errors.ts";
import type { Doors } from "../../door/doors.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import type { PassOptions } from "../../cleanup/gc/collector.ts";
import type { PassReport } from "../../cleanup/gc/report.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Needs } from "./app.ts";
import type { EngineRuntime } from "./runtime.ts";

const WAIT_FOR_PASS_MS = 2 * MINUTE;

/** How long a create whose daemon has just died is waited for. One that takes longer goes at a later pass. */
const CREATION_WAIT_MS = 10 * SECOND;
const CREATION_POLL_MS = 100;

/** Waits until what clients were creating is registered, so that it can be ended with its workspace. */
export async function awaitCreations(doors: Pick<Doors, "settled">, { store, settle }: EngineRuntime): Promise<void> {
  await doors.settled();
  const isRecent = ({ at }: { at: number }): boolean => Math.abs(store.clock.now() - at) < CREATION_WAIT_MS;
  while (!await settle() && store.abandonedCreations().some(isRecent)) await store.clock.sleep(CREATION_POLL_MS);
}

export async function awaitedPass(
  doors: Pick<Doors, "settled">,
  runtime: EngineRuntime,
  options: PassOptions,
): Promise<PassReport> {
  await doors.settled();
  await endOrphans(runtime.store);
  const pass = runtime.pass(options);
  for (;;) {
    try {
      return await within(WAIT_FOR_PASS_MS, pass, passIsSlow);
    } catch (error) {
      // A large volume takes long to archive, and its owner must hear what became of it.
      if (!hasCode(error, "gc.timeout") || !runtime.store.trash.isBusy) throw error;
    }
  }
}

function passIsSlow(): BosnError {
  return new BosnError(
    "gc.timeout",
    "The collection is taking over two minutes. It goes on in the daemon.",
    "See how far it is with `bosn status`.",
  );
}

export async function gc(
  app: Needs<"policy" | "link" | "doors">,
  { caller, apply, all, freeBytes }: RequestOf<"gc">,
): Promise<Results["gc"]> {
  const policy = app.policy.forRequest(caller.overrides);
  return await awaitedPass(app.doors, await app.link.forCaller(caller.host), {
    policy,
    apply,
    all,
    goal: { freeBytes },
  });
}
