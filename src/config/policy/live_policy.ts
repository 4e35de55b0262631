// The daemon's policy, which follows edits to the policy file.
import { messageOf } from "../../base/errors.ts";
import { loadPolicy } from "./policy.ts";
import type { Override, Policy } from "./policy_keys.ts";

/** The daemon's policy: its file as it is now, under the variables and flags of whoever started it by name. */
export class LivePolicy {
  #lastGood: Policy;
  #lastFault = "";
  readonly #log: (text: string) => void;

  constructor(readonly path: string, readonly overrides: readonly Override[], log: (text: string) => void) {
    this.#lastGood = loadPolicy(path, overrides).values;
    this.#log = log;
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
}
