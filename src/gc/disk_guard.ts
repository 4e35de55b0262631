import { type Clock, SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { formatBytes, GIB, MIB } from "../base/units.ts";
import type { Freshness } from "../disk/space_gauge.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Space } from "../registry/measurement.ts";
import { type EvictionGoal, pressureOf, roomAboveReserve } from "./pressure.ts";

/** A running command or build. */
export interface Writer {
  /** Gets ready to be frozen at short notice. */
  arm?(): void;
  /** Left out by what cannot be frozen, such as a build. */
  freeze?(): Promise<void>;
  thaw?(): Promise<void>;
  stop(reason: BosnError): Promise<void>;
}

export interface GuardParts {
  readonly clock: Clock;
  readonly policy: () => Policy;
  readonly space: (freshness: Freshness) => Promise<Space | undefined>;
  /** Oldest first. */
  readonly writers: () => readonly Writer[];
  /** Whether something that cannot be stopped may be writing, as a Docker client at the door may. */
  readonly othersWrite: () => boolean;
  /** Managed bytes and free bytes at the end of the last pass. */
  readonly lastPass: () => { readonly managedBytes: number; readonly freeBytes: number } | undefined;
  /** Never throws. */
  readonly collect: (goal: EvictionGoal) => Promise<void>;
}

/** Faster than any disk is written, so that no writer can use up the room between two looks. */
const FASTEST_WRITE_PER_MS = 4 * GIB / SECOND;
const SHORTEST_LOOK_MS = 20;
/** How long it takes to evict something, and to freeze a command. */
const EVICTION_MS = 3 * SECOND;
const FREEZE_MS = 100;
/** The engine's own bookkeeping moves free space by less. */
const NOISE_BYTES = MIB;

export function nextLookMs(roomBytes: number): number {
  return Math.max(SHORTEST_LOOK_MS, Math.min(SECOND, roomBytes / FASTEST_WRITE_PER_MS));
}

export interface Trend {
  readonly space: Space;
  /** Since the guard last acted. */
  readonly fallenBytes: number;
  readonly bytesPerMs: number;
  /** As last measured, plus all that the disk has lost since. */
  readonly managedBytes: number;
}

export function alarmFor(
  { space, fallenBytes, bytesPerMs, managedBytes }: Trend,
  policy: Policy,
): { level: "none" | "collect" | "emergency"; goal: EvictionGoal } {
  const goal = { floorMargin: bytesPerMs * EVICTION_MS, reserveMargin: bytesPerMs * FREEZE_MS };
  const pressure = pressureOf({ count: 0, bytes: managedBytes, space }, policy, goal);
  if (fallenBytes < NOISE_BYTES) return { level: "none", goal };
  return { level: pressure.reserve ? "emergency" : pressure.floor || pressure.bytes ? "collect" : "none", goal };
}

function freeBytesOf({ engine, host }: Space): number {
  return Math.min(engine.freeBytes, host?.freeBytes ?? Infinity);
}

/** Watches free space while anything runs: makes room in time, and stops writers before the engine's disk is full. */
export class DiskGuard {
  readonly #parts: GuardParts;
  #watching = false;
  #collecting: Promise<void> | undefined;
  #last: { at: number; free: number } | undefined;
  #highest = 0;
  #tight = false;

  constructor(parts: GuardParts) {
    this.#parts = parts;
  }

  /** Whether, at the last look, a writer could have used up the room before the next. */
  get isTight(): boolean {
    return this.#tight;
  }

  /** Call when a writer starts. It returns once none is left. */
  async watch(): Promise<void> {
    if (this.#watching) return;
    this.#watching = true;
    this.#last = undefined;
    this.#highest = 0;
    try {
      // There is one more look after the last writer ends, for what it wrote since the one before.
      do await this.#parts.clock.sleep(await this.#look()); while (this.#anyWriter());
    } finally {
      this.#watching = false;
    }
    if (!this.#anyWriter()) await this.#look();
  }

  /** Refuses a build or pull for which no room can be made. */
  async requireFreeSpace(): Promise<void> {
    const { space, policy, collect } = this.#parts;
    if (roomAboveReserve(await space("now"), policy()) >= 0) return;
    await collect({});
    const now = await space("now");
    if (now && roomAboveReserve(now, policy()) < 0) throw exhausted("Nothing can be built or pulled", now);
  }

  #anyWriter(): boolean {
    return this.#parts.writers().length > 0 || this.#parts.othersWrite();
  }

  /** Returns how long to wait before the next. */
  async #look(): Promise<number> {
    const { clock, writers, lastPass, collect } = this.#parts;
    const [space, policy] = [await this.#parts.space("watching"), this.#parts.policy()];
    if (!space) return SECOND;
    const [at, free, passed] = [clock.now(), freeBytesOf(space), lastPass()];
    const last = this.#last ?? { at, free };
    this.#last = { at, free };
    this.#highest = Math.max(this.#highest, free);
    const { level, goal } = alarmFor({
      space,
      fallenBytes: this.#highest - free,
      bytesPerMs: Math.max(0, last.free - free) / Math.max(SHORTEST_LOOK_MS, at - last.at),
      managedBytes: passed ? passed.managedBytes + passed.freeBytes - space.engine.freeBytes : 0,
    }, policy);

    const wait = nextLookMs(roomAboveReserve(space, policy));
    this.#tight = wait < SECOND;
    if (this.#tight) writers().forEach((writer) => writer.arm?.());
    if (level === "emergency") {
      await this.#emergency(goal, policy);
      this.#last = undefined;
      this.#highest = 0;
      return 0;
    }
    if (level === "collect" && !this.#collecting) {
      this.#highest = free;
      // Wait as long as the pass took, so that a full disk does not cause back-to-back passes.
      this.#collecting = collect(goal).then(() => clock.sleep(clock.now() - at)).finally(() =>
        this.#collecting = undefined
      );
    }
    return wait;
  }

  /** Commands wait, frozen, while room is made. If there is none to make, the newest writer is stopped. */
  async #emergency(goal: EvictionGoal, policy: Policy): Promise<void> {
    const { writers, collect, space, clock } = this.#parts;
    const frozen = writers();
    await Promise.allSettled(frozen.map((writer) => writer.freeze?.()));
    try {
      const collected = new AbortController();
      void collect(goal).finally(() => collected.abort());
      // A build cannot be frozen, so it is stopped if it reaches the reserve before room is made.
      while (!collected.signal.aborted) {
        const [now, build] = [await space("watching"), writers().findLast((writer) => !writer.freeze)];
        if (now && build && roomAboveReserve(now, policy) < 0) {
          return await build.stop(exhausted("The build was stopped", now));
        }
        await clock.sleep(SHORTEST_LOOK_MS, collected.signal);
      }
      const now = await space("now");
      if (now && roomAboveReserve(now, policy) < (goal.reserveMargin ?? 0)) {
        await writers().at(-1)?.stop(exhausted("It was stopped so as not to fill the disk", now));
      }
    } finally {
      await Promise.allSettled(frozen.map((writer) => writer.thaw?.()));
    }
  }
}

function exhausted(consequence: string, space: Space): BosnError {
  return new BosnError(
    "disk.exhausted",
    `${consequence}: the engine has ${formatBytes(freeBytesOf(space))} free, and every idle cache is gone.`,
    "Write less, or free space: `bosn status` shows what is pinned, in use or not bosn's.",
  );
}
