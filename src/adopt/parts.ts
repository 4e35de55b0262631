import type { Storage } from "../disk/types.ts";
import type { Engine } from "../engine/engine.ts";
import type { ResourceStore } from "../resources/store.ts";

export interface AdoptionParts {
  readonly engine: Engine;
  readonly store: ResourceStore;
  readonly storage: Pick<Storage, "space">;
}

/** One run of adoption work. */
export interface Adopter extends AdoptionParts {
  /** Progress, for people. */
  readonly note: (text: string) => void;
  readonly signal?: AbortSignal;
}
