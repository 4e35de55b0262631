// Watches free space while work runs, and starts a pass or an emergency before the disk is full.
import { SECOND } from "../../base/clock.ts";
import { GIB } from "../../base/units.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Space } from "../../store/registry/measurement.ts";
import {
  ALL_EVICTED,
  Emergency,
  type EmergencyParts,
  exhausted,
  freeBytesOf,
  NOISE_BYTES,
  SHORTEST_LOOK_MS,
} from "./emergency.ts";
import { type EvictionGoal, NEAR_CEILING, pressureOf, roomAboveReserve } from "../gc/pressure.ts";
import { WINDOW_MS, WriteMeter, type Writer } from "./writers.ts";

export interface GuardParts extends EmergencyParts {
  readonly policy: () => Policy;
  /** Whether a Docker client is connected, which may start something at any moment. */
  readonly hasClients: () => boolean;
  /** Managed bytes and free bytes at the end of the last pass. */
  readonly lastPass: () => { readonly managedBytes: number; readonly freeBytes: number } | undefined;
  /** Asks for a pass that measures. */
  readonly collect: () => Promise<void>;
  /** Called when nothing is left to watch. */
  readonly rest: () => Promise<void>;
}

/** Faster than any disk is written, so that no writer can use up the room between two looks. */
const FASTEST_WRITE_PER_MS = 4 * GIB / SECOND;
/** While only containers run and the disk has been still, as it is for days under an idle database. */
const QUIET_LOOK_MS = 100;
/** How long it takes to evict something, to freeze a command, and to pause a container and then stop it. */
const EVICTION_MS = 3 * SECOND;
const FREEZE_MS = 100;
const PAUSE_MS = 200;
/** Writers are measured once the room would last no longer than this. */
const METER_WITHIN_MS = 20 * SECOND;
const METER_EVERY_MS = 200;
/** A held writer goes on once this share of the reserve is free above the point at which the guard acts. */
const RESUME_SHARE = 0.25;
/** While a writer is held, caches that have become idle are evicted this often. */
const RETRY_EVICTION_MS = 10 * SECOND;

export function nextLookMs(roomBytes: number): number {
  return Math.max(SHORTEST_LOOK_MS, Math.min(SECOND, roomBytes / FASTEST_WRITE_PER_MS));
}

export interface Trend {
  readonly space: Space;
  /** Since the guard last acted. */
  readonly fallenBytes: number;
  readonly bytesPerMs: number;
  /** At the end of the last pass. */
  readonly measuredBytes: number;
  /** What bosn managed at the last pass, plus all that the disk has lost since. */
  readonly managedBytes: number;
  readonly hasContainers?: boolean;
}

export function alarmFor(
  { space, fallenBytes, bytesPerMs, measuredBytes, managedBytes, hasContainers }: Trend,
  policy: Policy,
): { level: "none" | "collect" | "evict" | "emergency"; goal: EvictionGoal } {
  const goal = {
    floorMargin: bytesPerMs * EVICTION_MS,
    reserveMargin: bytesPerMs * (hasContainers ? PAUSE_MS : FREEZE_MS),
  };
  const pressure = pressureOf({ count: 0, bytes: managedBytes, space }, policy, goal);
  if (fallenBytes < NOISE_BYTES) return { level: "none", goal };
  const near = NEAR_CEILING * policy.shared_cache_ceiling;
  const needsPass = pressure.bytes || (measuredBytes <= near && managedBytes > near);
  return { level: pressure.reserve ? "emergency" : pressure.floor ? "evict" : needsPass ? "collect" : "none", goal };
}

/** Watches free space while anything runs: makes room in time, and stops writers before the engine's disk is full. */
export class DiskGuard {
  readonly #parts: GuardParts;
  #watching = false;
  /** The kinds of background work that are under way. */
  readonly #busy = new Set<string>();
  readonly #meter = new WriteMeter();
  /** The looks of the last moments, oldest first. */
  #looks: { at: number; free: number }[] = [];
  /** The writers that stay frozen until there is room, by key. */
  readonly #held = new Map<unknown, Writer>();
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
    this.#forgetLooks();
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
    const { space, policy, evict } = this.#parts;
    if (roomAboveReserve(await space("now"), policy()) >= 0) return;
    await evict({});
    const now = await space("now");
    if (now && roomAboveReserve(now, policy()) < 0) throw exhausted("Nothing can be built or pulled", now, ALL_EVICTED);
  }

  #anyWriter(): boolean {
    return this.#parts.writers().length > 0 || this.#held.size > 0 || this.#parts.hasClients();
  }

  #forgetLooks(): void {
    [this.#looks, this.#highest] = [[], 0];
  }

  /** Returns how long to wait before the next. */
  async #look(): Promise<number> {
    const { clock, lastPass, collect, evict } = this.#parts;
    const anyRuns = this.#parts.writers().length > 0;
    if (!anyRuns) await this.#parts.rest();
    const space = await this.#parts.space(anyRuns ? "watching" : "passive");
    // Look again soon: a connected client may be about to start a container.
    if (!space) return anyRuns ? SECOND : QUIET_LOOK_MS;
    const at = clock.now();
    const free = freeBytesOf(space);
    const passed = lastPass();
    const writers = this.#parts.writers();
    const policy = this.#parts.policy();
    const last = this.#looks.at(-1) ?? { at, free };
    this.#looks = [...this.#looks.filter((look) => at - look.at <= WINDOW_MS), { at, free }];
    this.#highest = Math.max(this.#highest, free);
    const lossSince = (look: { at: number; free: number }): number =>
      Math.max(0, look.free - free) / Math.max(SHORTEST_LOOK_MS, at - look.at);
    const peak = this.#looks.reduce((best, look) => look.free > best.free ? look : best);
    const burstPerMs = lossSince(last);
    const lostPerMs = lossSince(peak);
    const isFalling = peak.free - free >= NOISE_BYTES;
    const { level, goal } = alarmFor({
      space,
      fallenBytes: this.#highest - free,
      bytesPerMs: burstPerMs,
      measuredBytes: passed?.managedBytes ?? 0,
      managedBytes: passed ? passed.managedBytes + passed.freeBytes - space.engine.freeBytes : 0,
      hasContainers: writers.some(({ isContainer }) => isContainer),
    }, policy);

    const room = roomAboveReserve(space, policy);
    this.#tight = nextLookMs(room) < SECOND;
    if (this.#tight) writers.forEach((writer) => writer.arm?.());
    this.#meter.keepOnly(writers);
    await this.#release(writers, room >= RESUME_SHARE * spaceLimits(policy, space.engine.totalBytes).reserve);
    if (this.#held.size > 0) this.#inBackground("retry", () => evict({}), RETRY_EVICTION_MS);

    if (level === "emergency") {
      const parts = { ...this.#parts, writers: () => this.#parts.writers().filter(({ key }) => !this.#held.has(key)) };
      const held = await new Emergency(parts, this.#meter, { policy, goal, lostPerMs, burstPerMs }).handle();
      if (held) this.#held.set(held.key, held);
      this.#forgetLooks();
      return 0;
    }
    if (isFalling && room < lostPerMs * METER_WITHIN_MS) {
      this.#inBackground("meter", () => this.#meter.sample(writers, () => clock.now()), METER_EVERY_MS);
    }
    if (level === "evict" && this.#inBackground("evict", () => evict(goal))) this.#highest = free;
    if (level !== "none" && this.#inBackground("collect", collect) && level === "collect") this.#highest = free;
    const isQuiet = !isFalling && !this.#parts.hasClients() &&
      writers.every(({ isContainer, startedAt }) => isContainer && at - startedAt > WINDOW_MS);
    return Math.max(nextLookMs(room), isQuiet ? QUIET_LOOK_MS : 0);
  }

  /** Lets the held writers go on if there is room, and forgets those that have ended or were resumed by their users. */
  async #release(writers: readonly Writer[], hasRoom: boolean): Promise<void> {
    for (const [key, writer] of this.#held) {
      const isStillHeld = writers.some((one) => one.key === key) && writer.isFrozen?.() !== false;
      if (isStillHeld && !hasRoom) continue;
      this.#held.delete(key);
      writer.setHeld?.();
      await writer.thaw?.();
    }
  }

  /** Waits afterwards as long as the work took, so that a full disk does not cause back-to-back passes. */
  #inBackground(kind: string, work: () => Promise<void>, atLeastMs: number = 0): boolean {
    const { clock } = this.#parts;
    if (this.#busy.has(kind)) return false;
    this.#busy.add(kind);
    const startedAt = clock.now();
    void work().then(() => clock.sleep(Math.max(atLeastMs, clock.now() - startedAt))).finally(() =>
      this.#busy.delete(kind)
    );
    return true;
  }
}
