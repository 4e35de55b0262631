import { messageOf } from "../base/errors.ts";
import { loadPolicy } from "./policy.ts";
import type { Override, Policy } from "./policy_keys.ts";

/** The daemon's policy: its file as it is now, under the environment and flags that it was started with. */
export class LivePolicy {
  #overrides: readonly Override[] | undefined;
  #lastGood: Policy;
  #lastFault = "";
  readonly #log: (text: string) => void;

  /** `overrides` is undefined for a daemon that `gc` started, because the flags of `gc` apply to one pass only. */
  constructor(readonly path: string, overrides: readonly Override[] | undefined, log: (text: string) => void) {
    this.#overrides = overrides;
    this.#lastGood = loadPolicy(path, this.overrides).values;
    this.#log = log;
  }

  get overrides(): readonly Override[] {
    return this.#overrides ?? [];
  }

  /** For unattended work. A file that is broken, perhaps in the middle of an edit, leaves the last good values. */
  current(): Policy {
    try {
      this.#lastGood = loadPolicy(this.path, this.overrides).values;
    } catch (error) {
      if (messageOf(error) !== this.#lastFault) this.#log(`keeping the last good policy: ${messageOf(error)}`);
      this.#lastFault = messageOf(error);
    }
    return this.#lastGood;
  }

  /** For one request, with its caller's own values on top. Throws if any is invalid. */
  forRequest(overrides: readonly Override[]): Policy {
    return loadPolicy(this.path, [...this.overrides, ...overrides]).values;
  }

  /** Takes the environment of the first ordinary caller, as if that had started the daemon. Returns whether it did. */
  inheritOnce(overrides: readonly Override[]): boolean {
    if (this.#overrides) return false;
    this.#overrides = overrides.filter(({ from }) => from === "environment");
    return true;
  }
}
