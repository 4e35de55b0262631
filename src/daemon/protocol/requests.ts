// What a client may send. `hello`, `retire` and `stop` cross between versions, so their form never changes.
import * as v from "valibot";
import { GROUP_SIGNALS } from "../../sandbox/exec/control.ts";
import { OVERRIDE } from "../../store/registry/doors.ts";
import { SELECTOR } from "../../sandbox/target.ts";

export const HELLO = v.object({ token: v.string() });

const text = v.optional(v.string());
const terminalSize = v.object({ rows: v.number(), columns: v.number() });

const caller = v.object({
  pid: v.number(),
  pidNamespace: text,
  cwd: v.string(),
  manifest: text,
  host: v.object({
    os: v.picklist(["linux", "darwin", "windows"]),
    env: v.record(v.string(), v.string()),
    uid: v.nullable(v.number()),
    gid: v.nullable(v.number()),
  }),
  overrides: v.array(OVERRIDE),
});

const target = { caller, selector: SELECTOR };

const removing = { noTrash: v.boolean() };

export const REQUEST = v.variant("verb", [
  v.object({
    verb: v.literal("run"),
    ...target,
    argv: v.array(v.string()),
    workdir: text,
    terminal: v.optional(terminalSize),
    env: v.optional(v.record(v.string(), v.string())),
    bare: v.optional(v.boolean()),
  }),
  v.object({ verb: v.literal("ensure"), ...target }),
  v.object({ verb: v.literal("up"), ...target, rebuild: v.boolean(), pack: text }),
  v.object({ verb: v.literal("down"), ...target }),
  v.object({ verb: v.literal("down-all"), caller }),
  v.object({ verb: v.literal("volume-folders"), caller, volume: v.string(), path: v.array(v.string()) }),
  v.object({
    verb: v.literal("logs"),
    ...target,
    lines: v.number(),
    seen: v.optional(v.record(v.string(), v.number())),
  }),
  v.object({ verb: v.literal("reset"), ...target, volume: v.string(), ...removing }),
  v.object({ verb: v.literal("reset-in-project"), caller, volume: v.string(), ...removing }),
  v.object({ verb: v.literal("fork"), ...target, count: v.number() }),
  v.object({ verb: v.literal("pack-save"), ...target, name: v.string() }),
  v.object({ verb: v.literal("pack-rm"), caller, name: v.string() }),
  v.object({
    verb: v.literal("done"),
    caller,
    /** Left out, it is `data` in a linked worktree and `caches` anywhere else. */
    reach: v.optional(v.picklist(["caches", "data", "pins"])),
    dryRun: v.boolean(),
    ...removing,
    session: text,
    scope: text,
  }),
  v.object({ verb: v.literal("gc"), caller, apply: v.boolean(), all: v.boolean(), freeBytes: v.optional(v.number()) }),
  v.object({
    verb: v.literal("adopt"),
    caller,
    fromRegistry: text,
    transfers: v.array(v.string()),
    legacy: text,
    python: v.boolean(),
    /** The directory of a Compose project. */
    compose: text,
    yes: v.boolean(),
  }),

  v.object({
    verb: v.literal("door"),
    caller,
    holderPid: v.number(),
    cache: v.boolean(),
    inherit: v.boolean(),
    /** For a call of Compose, the arguments after `compose`. False for any other call of Docker; absent for a shell. */
    compose: v.optional(v.union([v.array(v.string()), v.literal(false)])),
    builds: v.optional(v.picklist(["buildx", "alias"])),
    /** The call gets a door of its own, and will ask for a `door-report`. */
    reports: v.optional(v.boolean()),
    /** The working directory as the shell names it. */
    logicalCwd: v.string(),
    /** What the call's own flags say about the engine. */
    engineVariables: v.optional(v.record(v.string(), v.string())),
  }),
  /** Keeps the door open for as long as this request's connection is. */
  v.object({ verb: v.literal("door-hold"), socket: v.string() }),
  v.object({ verb: v.literal("door-done"), caller, socket: v.string() }),
  /** What the removals and prunes at one call's door did. */
  v.object({ verb: v.literal("door-report"), socket: v.string() }),
  v.object({ verb: v.literal("restore"), caller, names: v.array(v.string()), as: text, replace: v.boolean() }),
  v.object({
    verb: v.literal("clean"),
    caller,
    names: v.array(v.string()),
    orphans: v.boolean(),
    idleSince: v.optional(v.number()),
    noTrash: v.boolean(),
  }),
  v.object({ verb: v.literal("trash-rm"), caller, ids: v.array(v.pipe(v.string(), v.hexadecimal())) }),
  v.object({ verb: v.literal("snapshot-save"), caller, name: text, isAutomatic: v.boolean(), commit: text }),
  v.object({ verb: v.literal("snapshot-restore"), caller, name: text }),
  v.object({ verb: v.literal("snapshot-rm"), caller, names: v.array(v.string()) }),
  v.object({ verb: v.literal("jobs") }),
  v.object({ verb: v.literal("attach"), job: v.string() }),
  v.object({ verb: v.literal("cancel"), job: v.string() }),
  v.object({ verb: v.literal("retire") }),
  v.object({ verb: v.literal("stop"), onlyIfIdle: v.optional(v.boolean()) }),
]);

/** Sent while a command runs. */
export const CLIENT_CONTROL = v.variant("type", [
  v.object({ type: v.literal("signal"), signal: v.picklist(GROUP_SIGNALS) }),
  v.object({ type: v.literal("resize"), size: terminalSize }),
  v.object({ type: v.literal("end-of-input") }),
]);

export type Caller = v.InferOutput<typeof caller>;
export type Request = v.InferOutput<typeof REQUEST>;
export type RequestOf<V extends Request["verb"]> = Extract<Request, { verb: V }>;
export type ClientControl = v.InferOutput<typeof CLIENT_CONTROL>;
export type ClientMessage = v.InferOutput<typeof HELLO> | Request | ClientControl;
