// What the registry stores about open doors, so that the next daemon can open them again.
import * as v from "valibot";
import { POLICY_KEYS } from "../../config/policy/policy_keys.ts";
import type { MetaKey } from "./registry.ts";

const holder = v.object({
  pid: v.number(),
  startedAt: v.nullable(v.string()),
});
export type Holder = Readonly<v.InferOutput<typeof holder>>;

export const OVERRIDE = v.object({
  key: v.picklist(POLICY_KEYS),
  text: v.string(),
  from: v.picklist(["environment", "flag"]),
});

const heldDoor = v.object({
  owner: v.object({ workspace: v.string(), stack: v.string() }),
  /** The directory whose names it answers to, if that is in another checkout than its workspace. */
  namesOf: v.optional(v.string()),
  /** Set for a door that serves a single call, so that what the call removes can be reported to that caller alone. */
  callId: v.optional(v.string()),
  /** Set for the door of Compose calls whose arguments bosn has seen. */
  compose: v.optional(v.object({
    /** The project that they are expected to name. */
    project: v.optional(v.string()),
    /** The door's calls only read or stop their project, as `ps`, `logs` and `down` do. */
    usesNothing: v.boolean(),
    /** They do not even stop it. */
    onlyReads: v.optional(v.boolean()),
  })),
  /** The policy variables and flags of the commands that use this door. */
  overrides: v.optional(v.array(OVERRIDE)),
  /** The processes that keep the door open, and the daemon running. */
  holders: v.array(holder),
});
export type HeldDoor = v.InferOutput<typeof heldDoor>;

/** What tells the doors of one owner apart. */
export type DoorVariant = Pick<HeldDoor, "namesOf" | "callId" | "overrides" | "compose">;

/** The open doors, stored so that the next daemon reopens them for the programs that still use them. */
export const HELD_DOORS: MetaKey<HeldDoor[]> = { name: "doors", schema: v.array(heldDoor) };
