// Free space is about to reach the reserve. Writers wait, frozen, while room is made. If there is none to make, the one
// that is writing is stopped or, if it holds data, stays frozen.
import { type Clock, SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { formatBytes, MIB } from "../../base/units.ts";
import type { Freshness } from "../disk/space_gauge.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Space } from "../../store/registry/measurement.ts";
import { type EvictionGoal, isShortOfInodes, roomAboveReserve, usableBytes } from "../gc/pressure.ts";
import { chooseWriter, seemsActive, type WriteMeter, type Writer } from "./writers.ts";

export interface EmergencyParts {
  readonly clock: Clock;
  readonly space: (freshness: Freshness) => Promise<Space | undefined>;
  /** Oldest first. */
  readonly writers: () => readonly Writer[];
  readonly onStop?: () => void;
  /** Evicts on the last sizes. Never throws. */
  readonly evict: (goal: EvictionGoal) => Promise<void>;
}

export interface Alarm {
  readonly policy: Policy;
  readonly goal: EvictionGoal;
  /** How fast free space fell over the last moments, and between the last two looks. */
  readonly lostPerMs: number;
  readonly burstPerMs: number;
}

/** The engine's own bookkeeping moves free space by less. */
export const NOISE_BYTES = MIB;
export const SHORTEST_LOOK_MS = 20;
/** Docker's own default. */
const STOP_WITHIN_MS = 10 * SECOND;
/** From seeing that a writer ignores its signal until it is dead, on an idle machine. */
const KILL_MS = 80;
/** A container that is younger may not have been measured yet. */
const NEW_FOR_MS = 10 * SECOND;

export function freeBytesOf({ engine, host }: Space): number {
  return Math.min(usableBytes(engine), host?.freeBytes ?? Infinity);
}

export function exhausted(consequence: string, { engine, host }: Space, cause: string): BosnError {
  const free = isShortOfInodes(engine) && usableBytes(engine) <= (host?.freeBytes ?? Infinity)
    ? `${engine.inodes?.free} inodes`
    : formatBytes(freeBytesOf({ engine, host }));
  return new BosnError(
    "disk.exhausted",
    `${consequence}: the engine has ${free} free, and ${cause}.`,
    "Write less, or free space: `bosn status` shows what is pinned, in use or not bosn's.",
  );
}

export const ALL_EVICTED = "every idle cache is gone";

/** What a writer adds before a kill takes effect. On a busy machine the engine is as slow to kill as it was to freeze. */
export function bytesUntilKilled(
  { lostPerMs, burstPerMs }: Pick<Alarm, "lostPerMs" | "burstPerMs">,
  freezeMs: number,
): number {
  return Math.max(burstPerMs * KILL_MS, lostPerMs * (KILL_MS + freezeMs));
}

export class Emergency {
  readonly #frozen = new Map<unknown, Writer>();
  #slowestFreezeMs = 0;

  constructor(
    private readonly parts: EmergencyParts,
    private readonly meter: WriteMeter,
    private readonly alarm: Alarm,
  ) {}

  /** Returns the writer that it has left frozen, if any. */
  async handle(): Promise<Writer | undefined> {
    const { writers, evict, space, clock } = this.parts;
    const { policy, goal } = this.alarm;
    const evicted = new AbortController();
    try {
      await this.#freezeSuspects();
      void evict(goal).finally(() => evicted.abort());
      await this.meter.sample(writers(), () => clock.now());
      let highest = 0;
      let stillFalling = false;
      do {
        if (await this.#freezeSuspects()) highest = 0;
        const now = await space("watching");
        highest = Math.max(highest, now ? freeBytesOf(now) : 0);
        stillFalling = now !== undefined && highest - freeBytesOf(now) >= NOISE_BYTES;
        if (stillFalling) {
          await this.meter.sample(writers().filter(({ key }) => !this.#frozen.has(key)), () => clock.now());
        }
        // A build or a sandbox's preparation cannot be frozen, so it is stopped if it reaches the reserve before room is made.
        const fastest = now && stillFalling && roomAboveReserve(now, policy) < this.alarm.burstPerMs * KILL_MS
          ? this.#choose(true)
          : undefined;
        if (now && fastest && !fastest.freeze) {
          this.parts.onStop?.();
          const what = fastest.isBuild ? "The build was stopped" : "Preparing the sandbox was stopped";
          return void await fastest.stop(exhausted(what, now, "no room could be made in time"));
        }
        await clock.sleep(SHORTEST_LOOK_MS, evicted.signal);
      } while (!evicted.signal.aborted);

      const now = await space("now");
      const writer = now && roomAboveReserve(now, policy) < (goal.reserveMargin ?? 0) && this.#choose(stillFalling);
      if (!now || !writer) return undefined;
      if (!await writer.holdsData?.()) return void await this.#stop(writer, now);
      if (!this.#frozen.delete(writer.key)) await writer.freeze?.();
      writer.setHeld?.(exhausted("It is paused until there is room", now, ALL_EVICTED));
      return writer;
    } finally {
      await Promise.allSettled(this.#frozen.values().map((writer) => writer.thaw?.()));
    }
  }

  /** Returns whether there were new ones. */
  async #freezeSuspects(): Promise<boolean> {
    const { writers, clock } = this.parts;
    const more = writers().filter((writer) => {
      const rate = this.meter.rateOf(writer);
      const isSuspect = rate ? seemsActive(rate, this.alarm.lostPerMs) : clock.now() - writer.startedAt < NEW_FOR_MS;
      return writer.freeze && !this.#frozen.has(writer.key) && (isSuspect || !writer.isContainer);
    });
    for (const writer of more) this.#frozen.set(writer.key, writer);
    const startedAt = clock.now();
    await Promise.allSettled(more.map((writer) => writer.freeze?.()));
    this.#slowestFreezeMs = Math.max(this.#slowestFreezeMs, clock.now() - startedAt);
    return more.length > 0;
  }

  #choose(stillFalling: boolean): Writer | undefined {
    const suspects = this.parts.writers().map((writer) => ({
      writer,
      rate: this.meter.rateOf(writer),
      frozen: this.#frozen.has(writer.key),
    }));
    // A container of which nothing is known may be someone's database, and is no build.
    const known = suspects.filter(({ writer, rate, frozen }) => rate || frozen || !writer.isContainer);
    return chooseWriter(known, this.alarm.lostPerMs, stillFalling);
  }

  /** With its own signal if there is room for that to take effect, and by force before the reserve is spent. */
  async #stop(writer: Writer, before: Space): Promise<void> {
    const { space, clock } = this.parts;
    const reason = exhausted("It was stopped so as not to fill the disk", before, ALL_EVICTED);
    const { reserve } = spaceLimits(this.alarm.policy, before.engine.totalBytes);
    const hasTime = (now: Space | undefined): boolean =>
      now !== undefined && freeBytesOf(now) - bytesUntilKilled(this.alarm, this.#slowestFreezeMs) > reserve / 2;
    const ended = new AbortController();
    this.parts.onStop?.();
    if (writer.interrupt && hasTime(before)) {
      writer.interrupt(reason).then(() => ended.abort(), () => {});
      const deadline = clock.now() + STOP_WITHIN_MS;
      while (!ended.signal.aborted && clock.now() < deadline && hasTime(await space("watching"))) {
        await clock.sleep(SHORTEST_LOOK_MS / 2, ended.signal);
      }
    }
    if (!ended.signal.aborted) await writer.stop(reason);
  }
}
