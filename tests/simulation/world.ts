// Everything that outlives a daemon: the engine, its disk, the clock, processes and workspaces.
import type { Stack } from "../../src/config/manifest/stack.ts";
import type { ProcessStatus } from "../../src/base/platform/process.ts";
import { defaultPolicy, type Policy } from "../../src/config/policy/policy_keys.ts";
import type { EngineInfo } from "../../src/engine/engine.ts";
import type { Archiver } from "../../src/store/trash/archiver.ts";
import type { VolumeAccess } from "../../src/store/volumes/access.ts";
import type { Actor } from "./actor.ts";
import { Journal } from "./journal.ts";
import { ModelEngine, type Thing } from "./model_engine.ts";
import { Oracle } from "./oracle.ts";
import { Random } from "./random.ts";
import { Scheduler, type Turn } from "./scheduler.ts";
import type { Wire } from "./wire.ts";

export interface Workspace {
  readonly path: string;
  /** A linked worktree, whose data goes to the trash when it is deleted. A main checkout's stays. */
  readonly linked: boolean;
  /** The volumes that its Compose file names, if it is an isolated worktree. */
  ownVolumes?: readonly string[];
  exists: boolean;
  /** Workspaces with the same content share an image. */
  content: number;
  pinned: "nothing" | "data" | "cache";
  /** Whether its manifest says `pinned = false` of the other volumes, or leaves the key out. */
  unpins: boolean;
}

export const PULLED_TAG = "tool:1";
/** The image that Docker clients run. It has a `VOLUME` line. */
export const CLIENTS_TAG = "app:1";
export const REGISTRY_ID = "0b05b05b-0000-4000-8000-000000000000";

/** The workspace as the registry knows it. */
export function placeOf({ path, linked }: Workspace) {
  return {
    id: path,
    directory: path,
    device: "disk",
    checkout: { root: path, kind: linked ? "linked" : "main" },
  } as const;
}

export function pinSettingOf({ pinned, unpins }: Pick<Workspace, "pinned" | "unpins">, volume: string) {
  return volume === pinned || (unpins ? false : undefined);
}

export function stackOf(name: string, workspace: Workspace) {
  const volumes = ([["cache", "machine"], ["data", "stack"], ["target", "spec"]] as const)
    .map(([name, scope]) => ({ name, scope, destination: `/${name}`, pinned: pinSettingOf(workspace, name) }));
  const source = name === "built" ? { from: "dockerfile", buildArgs: {} } : { from: "image", reference: PULLED_TAG };
  const env = { CONTENT: String(workspace.content) };
  return { name, family: "all", source, volumes, mounts: [], tmpfs: [], env } as unknown as Stack;
}

export const DISK_BYTES = 1000;
export const ROOMY_POLICY: Partial<Policy> = { free_space_floor: 0, free_space_reserve: 0 };
const TIGHT_POLICIES: readonly [Partial<Policy>, ...Partial<Policy>[]] = [
  { resource_ceiling: 4 },
  { shared_cache_ceiling: 60 },
  { shared_cache_ceiling: 1 },
  { free_space_floor: 900, free_space_reserve: 600 },
];

/** What a world needs for the trash to move volumes' directories. */
export interface Moves {
  /** A real directory, for the trash's entries and journal. */
  readonly stateDirectory: string;
  readonly info: Partial<EngineInfo>;
  access(wire: Wire): VolumeAccess;
  archiver(wire: Wire): Archiver;
}

export class World {
  /** Left out, the engine allows no move. */
  readonly moves?: Moves;
  readonly journal = new Journal();
  readonly engine = new ModelEngine();
  readonly random: Random;
  readonly scheduler: Scheduler;
  readonly oracle: Oracle;
  readonly workspaces: [Workspace, ...Workspace[]];
  /** Calls that nobody waits for any more, with the names that each concerns. */
  readonly stragglers = new Map<Turn, string[]>();
  /** The start time of each live process. */
  readonly processes = new Map<number, string>();
  readonly removedByUser = new Set<string>();
  /** Without pressure, nothing may go before its time. */
  readonly roomy: boolean;
  policy: Policy;
  faultRate: number;
  wallTime = Date.UTC(2030, 0);
  /** Leaves out what the wall clock jumped over. */
  livedTime = 0;
  othersBytes = 0;
  #starts = 0;
  #contents = 0;
  readonly #real = { setInterval, getRandomValues: crypto.getRandomValues };

  constructor(seed: number, everyWorkspace = false) {
    const random = this.random = new Random(seed);
    this.scheduler = new Scheduler(random, random.pick([0.02, 0.1, 0.25]));
    this.faultRate = random.pick([0, 0.01, 0.04]);
    this.roomy = random.chance(0.4);
    this.policy = { ...defaultPolicy(4), ...(this.roomy ? ROOMY_POLICY : random.pick(TIGHT_POLICIES)) };
    const workspace = (name: string): Workspace => ({
      path: `/bosn-simulation/${name}`,
      linked: name === "b" || name === "c",
      exists: true,
      content: 0,
      pinned: random.pick(["nothing", "nothing", "data"]),
      unpins: false,
    });
    const others = everyWorkspace ? ["b", "c", "d"] : ["b", "c"].slice(random.below(3));
    this.workspaces = [workspace("a"), ...others.map(workspace)];
    this.oracle = new Oracle(this);

    // The product's random names must follow from the seed, and the watchdog of a crashed copy must not tick on.
    const names = new Random(~seed);
    Object.assign(crypto, { getRandomValues: (bytes: Uint8Array) => bytes.map(() => names.below(256)) });
    Object.assign(globalThis, { setInterval: () => undefined });
  }

  [Symbol.dispose]() {
    Object.assign(crypto, { getRandomValues: this.#real.getRandomValues });
    Object.assign(globalThis, { setInterval: this.#real.setInterval });
  }

  deleteWorkspace(workspace: Workspace) {
    workspace.exists = false;
    this.oracle.door.deleted(workspace);
  }

  exists(path: string) {
    return this.workspaces.some((workspace) => workspace.path === path && workspace.exists);
  }

  freeBytes() {
    return Math.max(
      0,
      this.engine.things.values().reduce((free, { bytes }) => free - bytes, DISK_BYTES - this.othersBytes),
    );
  }

  write(thing: Thing) {
    thing.content ??= `content ${++this.#contents}`;
    thing.bytes += Math.min(this.freeBytes(), 1 + this.random.below(10));
  }

  damage(thing: Thing, actor: Actor = {}) {
    this.oracle.judge("remove", thing, actor);
    this.journal.count(`half-deleted ${thing.kind}`, thing.id);
    thing.damaged = true;
    if (thing.kind === "container") thing.state = "broken";
  }

  /** Takes the lowest free PID, so PIDs are reused all the time. */
  spawn() {
    let pid = 1;
    while (this.processes.has(pid)) pid++;
    const startedAt = String(++this.#starts);
    this.processes.set(pid, startedAt);
    return { pid, startedAt };
  }

  sight(pid: number): ProcessStatus {
    if (this.random.chance(this.faultRate * 5)) return { state: "unknown" };
    const startedAt = this.processes.get(pid);
    return startedAt ? { state: "running", startedAt } : { state: "gone" };
  }
}
