import { within } from "../base/abort.ts";
import { MINUTE } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import type { Daemon, Services } from "../daemon/daemon.ts";
import { endOrphans } from "../exec/orphans.ts";
import type { PassOptions, PassReport } from "../gc/collector.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";

const WAIT_FOR_PASS_MS = 2 * MINUTE;

export async function awaitedPass(daemon: Daemon, services: Services, options: PassOptions): Promise<PassReport> {
  await daemon.doors.settled();
  await endOrphans(daemon.store, services.engine.api);
  return await within(
    WAIT_FOR_PASS_MS,
    daemon.pass(services, options),
    () =>
      new BosnError(
        "gc.timeout",
        "The collection is taking over two minutes. It goes on in the daemon.",
        "See how far it is with `bosn status`.",
      ),
  );
}

export async function gc(daemon: Daemon, { caller, apply, all, freeBytes }: RequestOf<"gc">): Promise<Results["gc"]> {
  const policy = daemon.policy.forRequest(caller.overrides);
  return await awaitedPass(daemon, await daemon.link.forCaller(caller.host), {
    policy,
    apply,
    all,
    goal: { freeBytes },
  });
}
