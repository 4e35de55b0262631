// Everything that outlives a daemon: the engine, its disk, the clock, processes and workspaces.
import type { Stack } from "../../src/manifest/stack.ts";
import type { ProcessStatus } from "../../src/platform/process.ts";
import { defaultPolicy, type Policy } from "../../src/policy/policy_keys.ts";
import { Journal } from "./journal.ts";
import { ModelEngine, type Thing } from "./model_engine.ts";
import { Oracle } from "./oracle.ts";
import { Random } from "./random.ts";
import { Scheduler, type Turn } from "./scheduler.ts";

export interface Workspace {
  readonly path: string;
  exists: boolean;
  /** Workspaces with the same content share an image. */
  content: number;
  pinned: "nothing" | "data" | "cache";
  /** Whether its manifest says `pinned = false` of the other volumes, or leaves the key out. */
  unpins: boolean;
}

export const PULLED_TAG = "tool:1";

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

export class World {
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

  constructor(seed: number) {
    const random = this.random = new Random(seed);
    this.scheduler = new Scheduler(random, random.pick([0.02, 0.1, 0.25]));
    this.faultRate = random.pick([0, 0.01, 0.04]);
    this.roomy = random.chance(0.4);
    this.policy = { ...defaultPolicy(4), ...(this.roomy ? ROOMY_POLICY : random.pick(TIGHT_POLICIES)) };
    const workspace = (name: string): Workspace => ({
      path: `/bosn-simulation/${name}`,
      exists: true,
      content: 0,
      pinned: random.pick(["nothing", "nothing", "data"]),
      unpins: false,
    });
    this.workspaces = [workspace("a"), ...["b", "c"].slice(random.below(3)).map(workspace)];
    this.oracle = new Oracle(this);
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
    thing.bytes += Math.min(this.freeBytes(), 1 + this.random.below(10));
  }

  damage(thing: Thing) {
    this.oracle.judge("remove", thing);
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
