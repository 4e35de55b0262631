// On whose behalf the product's code is running, so that the oracle can tell a prune's removal from a pass's.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Consent } from "./consent.ts";
import type { DoorCall } from "./door_oracle.ts";
import type { Thing } from "./model_engine.ts";
import type { Run } from "./oracle.ts";

export interface Actor {
  readonly call?: DoorCall;

  /** What the user asked `clean` or `reset` to remove. */
  readonly consent?: Consent;
  /** Gives the run that a new lease belongs to. */
  readonly runOfLease?: () => Run;
  /** Is told of the container that it commits. */
  readonly commits?: (container: Thing) => void;
  lastInspected?: Thing;
}

const actors = new AsyncLocalStorage<Actor>();

export function actAs<T>(actor: Actor, work: () => T) {
  return actors.run(actor, work);
}

export function currentActor() {
  return actors.getStore() ?? {};
}
