import type { Failure } from "../../base/errors.ts";

export interface Refusal {
  readonly name: string;
  readonly reason: string;
}

export interface AdoptReport {
  readonly registryId: string;
  /** What became ours with its registry's id, or from a legacy tool. */
  readonly adopted: readonly string[];
  /** The volumes that came from another registry. */
  readonly transferred: readonly string[];
  readonly refused: readonly Refusal[];
  readonly legacy?: {
    readonly family: string;
    readonly applied: boolean;
    readonly wouldAdopt: readonly string[];
    readonly skippedImmutable: readonly string[];
  };
  /** Not thrown, since what was done before it must be reported too. */
  readonly failure?: Failure;
}
