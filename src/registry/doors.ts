import * as v from "valibot";
import type { Owner } from "../model/owner.ts";
import type { ProcessIdentity } from "../platform/process.ts";
import type { MetaKey } from "./registry.ts";

export interface Holder extends ProcessIdentity {
  /** It is one call of Compose, for which bosn chose the project's name or found it named. */
  readonly compose?: boolean;
}

export interface HeldDoor {
  readonly owner: Owner;
  /** The processes that keep the daemon up for it. */
  holders: Holder[];
}

/** So that the next daemon opens them again for the programs that still use them. */
export const HELD_DOORS: MetaKey<HeldDoor[]> = {
  name: "doors",
  schema: v.array(v.object({
    owner: v.object({ workspace: v.string(), stack: v.string() }),
    holders: v.array(
      v.object({ pid: v.number(), startedAt: v.nullable(v.string()), compose: v.optional(v.boolean()) }),
    ),
  })),
};
