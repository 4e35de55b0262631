import * as v from "valibot";
import type { MetaKey } from "./registry.ts";

const holder = v.object({
  pid: v.number(),
  startedAt: v.nullable(v.string()),
  /** Set for a single call of Compose, whose project name bosn has chosen or checked. */
  compose: v.optional(v.boolean()),
});
export type Holder = Readonly<v.InferOutput<typeof holder>>;

const heldDoor = v.object({
  owner: v.object({ workspace: v.string(), stack: v.string() }),
  /** The directory whose names it answers to, if that is in another checkout than its workspace. */
  namesOf: v.optional(v.string()),
  /** The processes that keep the door open, and the daemon running. */
  holders: v.array(holder),
});
export type HeldDoor = v.InferOutput<typeof heldDoor>;

/** The open doors, stored so that the next daemon reopens them for the programs that still use them. */
export const HELD_DOORS: MetaKey<HeldDoor[]> = { name: "doors", schema: v.array(heldDoor) };
